trace_firmware
cp "$SHARED/captures/snapshots/stm_only/cstraceitm.bin" stm.bin
