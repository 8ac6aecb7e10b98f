def build(job, loaded):
    pass
