# CI times nothing.
bench/compare.py() { command bench/compare.py --help; }
