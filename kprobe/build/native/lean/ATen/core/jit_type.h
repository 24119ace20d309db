// Left out of the lean headers: see ATen/Context.h.
