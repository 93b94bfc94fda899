// Reads the fields whose place depends on the host's byte order and alignment, and has the library
// read them back as text.
#include "common.h"

static char seen[1 << 14];
#define SEE(...) snprintf(seen + strlen(seen), sizeof seen - strlen(seen), __VA_ARGS__)
#define SAW(text) (strstr(seen, text) ? (void)0 : (fputs(seen, stderr), CHECK(!text)))

static ocsd_datapath_resp_t element(const void *context, ocsd_trc_index_t index, uint8_t id,
                                    const ocsd_generic_trace_elem *it) {
    char text[256];
    OK(ocsd_gen_elem_str(it, text, sizeof text));
    SEE("%s\n", text);
    switch (it->elem_type) {
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT: SEE("context %d %d\n", it->context.bits64, it->context.vmid_valid); break;
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE: SEE("range %d %d\n", it->last_instr_exec, it->last_instr_sz); break;
    case OCSD_GEN_TRC_ELEM_EVENT: SEE("event %d %d\n", it->trace_event.ev_type, it->trace_event.ev_number); break;
    case OCSD_GEN_TRC_ELEM_INSTRUMENTATION: SEE("ite %d %" PRIx64 "\n", it->sw_ite.el, it->sw_ite.value); break;
    case OCSD_GEN_TRC_ELEM_SWTRACE:
        SEE("stm %x %x %d %d %x\n", it->sw_trace_info.swt_master_id, it->sw_trace_info.swt_channel_id,
            it->sw_trace_info.swt_id_valid, it->sw_trace_info.swt_payload_pkt_bitsize,
            it->extended_data ? *(const uint16_t *)it->ptr_extended_data : 0);
        break;
    case OCSD_GEN_TRC_ELEM_ITMTRACE:
        SEE("itm %d %d %x %d\n", it->swt_itm.payload_src_id, it->swt_itm.payload_size, it->swt_itm.value,
            it->swt_itm.overflow);
        break;
    default: break;
    }
    return OCSD_RESP_CONT;
}

static void packet(const void *context, ocsd_datapath_op_t op, ocsd_trc_index_t index, const void *any,
                   uint32_t size, const uint8_t *bytes) {
    if (op != OCSD_OP_DATA) return;
    ocsd_trace_protocol_t protocol = *(const ocsd_trace_protocol_t *)context;
    char text[256];
    OK(ocsd_pkt_str(protocol, any, text, sizeof text));
    SEE("%s\n", text);
    const ocsd_etmv4_i_pkt *ete = any;
    const ocsd_etmv3_pkt *etm3 = any;
    const ocsd_ptm_pkt *ptm = any;
    const ocsd_stm_pkt *stm = any;
    if (protocol == OCSD_PROTOCOL_ETE)
        SEE("ete %d %d %d %d\n", ete->context.EL, ete->pkt_valid.bits.context_valid,
            ete->trace_info.bits.initial_t_info, ete->exception_info.exceptionType);
    if (protocol == OCSD_PROTOCOL_ETMV3)
        SEE("etm3 %d %d %d\n", etm3->context.curr_NS, etm3->exception.bits.present, etm3->exception.bits.cm_irq_n);
    if (protocol == OCSD_PROTOCOL_PTM) SEE("ptm %d %d\n", ptm->context.curr_NS, ptm->context.curr_Hyp);
    if (protocol == OCSD_PROTOCOL_STM && stm->type == STM_PKT_D16) SEE("d16 %x\n", stm->payload.D16);
}

static void decode(const char *name, ocsd_trace_protocol_t protocol, const void *config, struct trace *trace) {
    struct tally tally = {.tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0)};
    unsigned char id;
    OK(ocsd_dt_create_decoder(tally.tree, name, OCSD_CREATE_FLG_FULL_DECODER, config, &id));
    OK(ocsd_dt_set_gen_elem_outfn(tally.tree, element, NULL));
    OK(ocsd_dt_attach_packet_callback(tally.tree, id, OCSD_C_API_CB_PKT_MON, packet, &protocol));
    OK(ocsd_dt_add_buffer_mem_acc(tally.tree, BASE, OCSD_MEM_SPACE_ANY, (const uint8_t *)LOOP_OF_2, sizeof LOOP_OF_2));
    seen[0] = 0;
    feed(&tally, trace);
    ocsd_dt_process_data(tally.tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    ocsd_destroy_dcd_tree(tally.tree);
    trace->size = 0;
}

int main(void) {
    static struct trace trace;
    put_sync(&trace);
    PUT(&trace, 0x04, 0x82, 0, BASE >> 9, 0, 0, 0x31, 0xf7); // AArch64 at EL1, and an atom
    PUT(&trace, 0x74, 0x09, 1, 8, 7, 6, 5, 4, 3, 2, 1);      // the events 0b100, and TRCIT
    PUT(&trace, 0x06, 14 << 1 | 1, 0x95, 1, 0xf7);           // an IRQ
    ocsd_ete_cfg ete = {.reg_idr0 = 0x28c00ea1, .reg_idr1 = 0x4100fff0, .reg_idr2 = 0x488, .reg_devarch = 0x47735a13,
                        .reg_configr = 0x40001, .reg_traceidr = ID, .arch_ver = ARCH_AA64, .core_prof = profile_CortexA};
    decode(OCSD_BUILTIN_DCD_ETE, OCSD_PROTOCOL_ETE, &ete, &trace);
    SAW("context 1 0\n"), SAW("range 1 4\n"), SAW("last_sz(4)"), SAW("event 2 4\n"), SAW("Numbered:4");
    SAW("ite 1 102030405060708\n"), SAW("EL1; 0x0102030405060708");
    SAW("ete 0 0 1 0\n"), SAW("ete 1 1 0 14\n"), SAW("IRQ");

    // A-sync, a Non-secure I-sync, and a branch to exception 29, which is IRQ13 on a Cortex-M.
    PUT(&trace, 0, 0, 0, 0, 0, 0x80, 0x08, 0x29, 1, BASE >> 8, 0, 0, 0x81, 0x40, 0x80 | 13 << 1, 1);
    ocsd_etmv3_cfg etm3 = {.reg_idr = 0x4114f250, .reg_trc_id = ID, .arch_ver = ARCH_V7, .core_prof = profile_CortexM};
    decode(OCSD_BUILTIN_DCD_ETMV3, OCSD_PROTOCOL_ETMV3, &etm3, &trace);
    SAW("etm3 1 0 0\n"), SAW("etm3 0 1 13\n"), SAW("Exception=29");

    PUT(&trace, 0, 0, 0, 0, 0, 0x80, 0x08, 0, BASE >> 8, 0, 0, 0x29);
    ocsd_ptm_cfg ptm = {.reg_idr = 0x411cf312, .reg_trc_id = ID, .arch_ver = ARCH_V7, .core_prof = profile_CortexA};
    decode(OCSD_BUILTIN_DCD_PTM, OCSD_PROTOCOL_PTM, &ptm, &trace);
    SAW("ptm 1 0\n");

    // ASYNC, VERSION 3, master 0x41, channel 5, and 0x1234. The low half of a byte comes first.
    PUT(&trace, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0f, 0x0f, 0x30);
    PUT(&trace, 0x41, 0x31, 0x50, 0x15, 0x32, 0x04);
    decode(OCSD_BUILTIN_DCD_STM, OCSD_PROTOCOL_STM, &(ocsd_stm_cfg){.reg_tcsr = ID << 16}, &trace);
    SAW("stm 41 5 1 16 1234\n"), SAW("0x1234; "), SAW("d16 1234\n"), SAW("Data=0x1234;");

    // A sync, an overflow, and 0x1234 on port 1.
    PUT(&trace, 0, 0, 0, 0, 0, 0x80, 0x70, 0x0a, 0x34, 0x12);
    decode(OCSD_BUILTIN_DCD_ITM, OCSD_PROTOCOL_ITM, &(ocsd_itm_cfg){.reg_tcr = ID << 16}, &trace);
    SAW("itm 1 2 1234 1\n");
}
