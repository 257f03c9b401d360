"""Defines the resources as pydantic models. crds/ is generated from them."""
