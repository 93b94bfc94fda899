trace_firmware
record_app
cp perf.data test1.data
