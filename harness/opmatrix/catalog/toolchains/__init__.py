"""Finds toolchains, with their manifests, versions, options and known limits."""
