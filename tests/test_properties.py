"""What must hold for any input. The codec's properties are in spark/test_space.py."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparktune.api.history import Choice, Purpose
from sparktune.api.trial import Cause, Role
from sparktune.backends import injection
from sparktune.backends.kubeflow import Kubeflow
from sparktune.policy import identity
from sparktune.spark import units
from sparktune.spark.catalogue import CATALOGUE, SIZING
from sparktune.spark.edits import with_settings
from sparktune.spark.footprint import footprint, heap_mib
from sparktune.tuning import budget
from sparktune.tuning.study import Study
from testbed.simulation import APPLICATION, Run, application_of, plan_for, simulate

sizes = st.integers(512, 65536).map("{}m".format) | st.integers(1, 64).map("{}G".format)


@st.composite
def applications(draw):
    """Each size may be a typed field, a key of sparkConf, both or neither."""
    spec = APPLICATION | {"driver": {}, "executor": {}, "sparkConf": {}}
    spec["mainApplicationFile"] = draw(st.sampled_from(["a.jar", "a.py"]))
    fields = {"cores": st.integers(1, 16), "memory": sizes, "memoryOverhead": sizes}
    for role, name, values in [("executor", "instances", st.integers(1, 50))] + [
        (role, *field) for role in ("driver", "executor") for field in fields.items()
    ]:
        if draw(st.booleans()):
            spec[role][name] = draw(values)
        if draw(st.booleans()):
            spec["sparkConf"][f"spark.{role}.{name}"] = str(draw(values))
    if draw(st.booleans()):
        spec["executor"] |= {"coreRequest": "500m", "coreLimit": "20"}
    return spec


@st.composite
def tunings(draw):
    plan = plan_for(draw(applications()))
    numbers = {key: p.decode(draw(st.floats(0, 1))) for key, p in plan.space.parameters.items() if draw(st.booleans())}
    return plan, plan.space.settings(numbers)


@given(st.integers(0, 10**6), st.sampled_from("kmgt"), st.sampled_from(["", "b", "i"]), st.booleans())
def test_a_size_is_the_same_however_it_is_written(count, unit, tail, upper):
    text = f"{count}{unit}{tail}"
    assert units.size_bytes(text.upper() if upper else text, "b") == count * 1024 ** ("kmgt".index(unit) + 1)
    assert units.size_bytes(str(count), unit) == units.size_bytes(text, "b")


@given(st.integers(1, 10**7), st.integers(100, 3599))
def test_cores_and_durations_survive_being_written(millicores, seconds):
    assert units.quantity(units.cpu_text(millicores / 1000)) == pytest.approx(millicores / 1000)
    assert units.duration_seconds(units.duration_text(seconds)) == seconds


@given(st.sampled_from(list(CATALOGUE.values())), st.text(max_size=12))
def test_any_text_is_a_value_or_a_plain_refusal(setting, text):
    try:
        number = setting.read(text)
    except ValueError as error:
        assert "expected" in str(error)
    else:
        assert setting.read(setting.write(number)) == pytest.approx(number, abs=0.5)


@given(applications(), st.sampled_from(["spark.executor.instances", "spark.executor.cores", "spark.executor.memory"]))
def test_a_footprint_covers_the_heaps_and_grows_with_any_size(spec, key):
    app = application_of(spec)
    before, setting = footprint(app).total, CATALOGUE[key]
    assert before.memory_mib > heap_mib(app, "driver") + app.executors * heap_mib(app, "executor")
    after = footprint(with_settings(app, {key: setting.write(2 * setting.read(app.value(key)))})).total
    assert before.within(after) and after != before


@given(tunings())
def test_an_edit_sets_what_wins_leaves_no_rival_and_touches_nothing_else(tuning):
    plan, chosen = tuning
    own = Kubeflow(plan.spec.workload.template)
    written = own.patched(own.settings_patch(chosen))
    edited = written.application
    assert edited == with_settings(plan.original, chosen)
    assert edited.conf.items() >= chosen.items()
    assert not chosen.keys() & written._typed_fields.keys() & written.spec["sparkConf"].keys()
    moved = {key for key in edited.conf if edited.conf[key] != plan.original.conf.get(key)}
    assert all(key in chosen or key.endswith(("request.cores", "limit.cores", "memoryOverhead")) for key in moved)
    assert written.patched(written.settings_patch(chosen)) == written


@given(tunings())
def test_an_injected_run_gives_back_the_users_own(tuning):
    plan, chosen = tuning
    run = {"apiVersion": Kubeflow.RUN.api_version, "metadata": {}, "spec": plan.spec.workload.template}
    injected = json.loads(json.dumps(run))
    for step in injection.admission_patch(run, Kubeflow.of(run), Choice(purpose=Purpose.STEP, settings=chosen), "p"):
        _, part, name = step["path"].split("/")
        injected[part][name] = step["value"]
    own, choice = injection.as_submitted(injected)
    assert (own.spec, choice.settings) == (Kubeflow.of(run).spec, chosen)
    resized = chosen.keys() & SIZING
    assert not resized or identity.fingerprint(application_of(injected["spec"])) != identity.fingerprint(plan.original)


runs = st.builds(
    Run,
    st.floats(20, 400),
    st.sampled_from([None] * 8 + [Cause.EXECUTOR_HEAP, Cause.DRIVER_PREEMPTED, Cause.JOB_ERROR]),
)


@settings(max_examples=40)
@given(
    st.lists(runs, min_size=1, max_size=12),
    st.floats(0.3, 1),
    st.integers(0, 5),
    st.integers(200, 6000),
    st.floats(0.3, 20),
    st.sampled_from(["duration", "cost"]),
)
def test_whatever_the_runs_do_a_study_keeps_its_word(script, factor, steps, seconds, core_hours, objective):
    caps = {"steps": steps, "time": f"{seconds}s", "coreHours": core_hours}
    start = Study(plan_for(budget=caps, objective={"minimize": objective}, limits={"cores": 12, "memory": "40Gi"}), [])

    def job(spec):
        run = script[spec.number % len(script)]
        return Run(run.seconds * (factor if spec.settings else 1), run.cause)

    study, result = simulate(start, job)
    assert [trial.spec.number for trial in study.trials] == list(range(len(study.trials)))
    assert len(study.trials) <= budget.max_launches(start) and study.made(Role.STEP) <= steps
    assert study.elapsed_seconds <= seconds and sum(trial.status.core_hours for trial in study.trials) <= core_hours
    assert not any(study.plan.constraint_violation(trial.spec.settings) for trial in study.trials)
    proof = [t for t in study.trials if t.spec.settings == result.settings and not t.status.cause]
    assert not result.settings or (len(proof) >= 2 and proof[-1].role == Role.CONFIRMATION)
