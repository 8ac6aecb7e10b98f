"""Of AMD's native library, the one answer that its inspector's source needs."""


def is_registered_target(name):
    return name == "DPUCZDX8G_ISA1_B4096"
