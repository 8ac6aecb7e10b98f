"""Makes the environments and the images that toolchains run in."""
