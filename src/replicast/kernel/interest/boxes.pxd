cimport cython
from replicast.kernel.tables.entity cimport ClassTables
from replicast.kernel.tables.table cimport Table
from replicast.kernel.words cimport i64

@cython.locals(
    xs=Table, ys=Table, table=Table, x_offset=i64, y_offset=i64, index=i64, row=i64, left=double,
    top=double, right=double, bottom=double, x=double, y=double
)
cpdef list moved_out(ClassTables store, i64 x_axis, i64 y_axis, dict places)
