cimport replicast.kernel.c_builtin as builtin
