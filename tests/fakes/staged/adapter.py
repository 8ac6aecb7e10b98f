from opmatrix import Reading


def read(seen, model):
    return Reading(details=seen.notes, estimates={"cycles": 7})
