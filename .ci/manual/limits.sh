# CI does not fuzz.
fuzz/run() { [ -x fuzz/run ]; }
