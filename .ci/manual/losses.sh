# The tests have built the example, and a few trials show that it runs.
cargo() { "target/debug/examples/$6" 1 3 "$WORKLOADS/sqlite/snapshot"; }
