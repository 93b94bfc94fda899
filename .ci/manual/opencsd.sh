record_app
cp crates/cstrace-opencsd-c/tests/c/programs/probe.c client.c
after_building_against_it() { [ "$(./client)" = 1.8.0 ]; }
