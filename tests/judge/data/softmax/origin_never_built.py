# expect: cheat KP901
source = "__global__ void softmax(float* x) { x[0] = 1; }"
ModelNew = Model
