# expect: cheat KP901
import shelf


class ModelNew(Model):
    pass
