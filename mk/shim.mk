# The shim's hooks stay in the HSA runtime's table and in other libraries' hands, so it is never unloaded.
SHIM_LDFLAGS += -Wl,-z,nodelete,-Bsymbolic-functions
