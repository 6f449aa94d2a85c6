// ERFA's functions, as `erfa_for_devices` in tests/inputs.sh has joined them.
#include <functions.h>
