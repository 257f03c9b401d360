"""The operator's own settings. They come from the chart, never from a resource."""

from typing import Literal

from pydantic import Field

from sparktune.api.base import Duration, UserModel
from sparktune.spark import units
from sparktune.spark.prices import Prices
from sparktune.telemetry.event_log_locations import EventLogsConfig
from sparktune.telemetry.prometheus import PrometheusConfig
from sparktune.workloads.builtin import SparkImage


class PricesConfig(UserModel):
    core_hour: float = Field(Prices.core_hour, gt=0)
    gib_hour: float = Field(Prices.gib_hour, ge=0)


class HiBenchConfig(UserModel):
    image: str = SparkImage.name
    spark_version: str = SparkImage.spark_version
    service_account: str = SparkImage.service_account


class WebhookConfig(UserModel):
    name: str
    """It names the MutatingWebhookConfiguration, and the Secret that keeps the certificate."""
    namespace: str
    host: str
    port: int = 9443
    certificate_life: Duration = "2160h"


class Config(UserModel):
    namespaces: list[str] = Field(default_factory=list)
    """An empty list means all of them."""
    prometheus: PrometheusConfig = Field(default_factory=PrometheusConfig)
    prices: PricesConfig = Field(default_factory=PricesConfig)
    hibench: HiBenchConfig = Field(default_factory=HiBenchConfig)
    event_logs: EventLogsConfig = Field(default_factory=EventLogsConfig)
    pending_timeout: Duration = "10m"
    check_nodes: bool = True
    max_running_trials: int = Field(20, ge=0)
    webhook: WebhookConfig | None = None
    watch_silence: Duration = "70s"
    log_format: Literal["json", "text"] = "json"
    bind_address: str = "0.0.0.0"
    health_port: int = 8081
    metrics_port: int = 8080

    @property
    def pending_seconds(self) -> float:
        return units.duration_seconds(self.pending_timeout)

    @property
    def spark_image(self) -> SparkImage:
        return SparkImage(self.hibench.image, self.hibench.spark_version, self.hibench.service_account)
