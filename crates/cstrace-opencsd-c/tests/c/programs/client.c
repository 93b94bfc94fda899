// Prints every defined field of each element, or of each packet, from whichever library it finds.
//
// Usage: client JOB buffers|callback|waits|packets, where `waits` is `callback` with answers of
// WAIT and cuts in the input at random. JOB has these lines, with numbers in hexadecimal:
//   tree FRAME_FLAGS (0 for no frames) / decoder NAME COUNT WORD... / code ADDRESS OFFSET SIZE PATH /
//   trace PATH
#include "common.h"

static int waits, is_waiting;

static ocsd_datapath_resp_t answer(void) {
    CHECK(!is_waiting);
    is_waiting = waits && rand() % 8 == 0;
    return is_waiting ? OCSD_RESP_WAIT : OCSD_RESP_CONT;
}

#define SHOW(field) printf(" " #field "=%llx", (unsigned long long)it->field)

static ocsd_datapath_resp_t element(const void *context, const ocsd_trc_index_t index, const uint8_t id,
                                    const ocsd_generic_trace_elem *it) {
    printf("%x", id), SHOW(elem_type), SHOW(has_cc);
    if (it->has_cc) SHOW(cycle_count);
    switch (it->elem_type) {
    case OCSD_GEN_TRC_ELEM_INSTR_RANGE:
        SHOW(isa), SHOW(last_i_type), SHOW(last_i_subtype), SHOW(last_instr_exec), SHOW(last_instr_sz);
        SHOW(last_instr_cond), SHOW(context.security_level);
        // fall through
    case OCSD_GEN_TRC_ELEM_I_RANGE_NOPATH: SHOW(en_addr), SHOW(num_instr_range); // fall through
    case OCSD_GEN_TRC_ELEM_ADDR_NACC: SHOW(st_addr); break;
    case OCSD_GEN_TRC_ELEM_PE_CONTEXT:
        SHOW(isa), SHOW(context.security_level), SHOW(context.bits64);
        if (it->context.el_valid && it->context.exception_level >= 0) SHOW(context.exception_level);
        if (it->context.ctxt_id_valid) SHOW(context.context_id);
        if (it->context.vmid_valid) SHOW(context.vmid);
        break;
    case OCSD_GEN_TRC_ELEM_EXCEPTION:
        SHOW(exception_number), SHOW(excep_ret_addr_br_tgt), SHOW(excep_data_marker);
        if (it->excep_ret_addr) SHOW(en_addr);
        break;
    case OCSD_GEN_TRC_ELEM_SWTRACE:
        SHOW(sw_trace_info.swt_flag_bits);
        if (it->sw_trace_info.swt_id_valid) SHOW(sw_trace_info.swt_master_id), SHOW(sw_trace_info.swt_channel_id);
        for (int bit = 0; bit < it->sw_trace_info.swt_payload_pkt_bitsize; bit += 8)
            printf(" %x", ((const uint8_t *)it->ptr_extended_data)[bit / 8]);
        if (it->has_ts) SHOW(timestamp);
        break;
    case OCSD_GEN_TRC_ELEM_NO_SYNC: SHOW(unsync_eot_info); break;
    case OCSD_GEN_TRC_ELEM_TRACE_ON: SHOW(trace_on_reason); break;
    case OCSD_GEN_TRC_ELEM_TIMESTAMP: SHOW(timestamp); break;
    case OCSD_GEN_TRC_ELEM_EVENT: SHOW(trace_event.ev_type), SHOW(trace_event.ev_number); break;
    case OCSD_GEN_TRC_ELEM_SYNC_MARKER: SHOW(sync_marker.type), SHOW(sync_marker.value); break;
    case OCSD_GEN_TRC_ELEM_MEMTRANS: SHOW(mem_trans); break;
    default: break;
    }
    // Two belong to no packet in particular, and an STM packet can start half way through a byte.
    if (it->elem_type != OCSD_GEN_TRC_ELEM_NO_SYNC && it->elem_type != OCSD_GEN_TRC_ELEM_EO_TRACE &&
        it->elem_type != OCSD_GEN_TRC_ELEM_SWTRACE)
        printf(" index=%u", index);
    puts("");
    return answer();
}

static void etm4_packet(const ocsd_etmv4_i_pkt *it) {
    char text[256];
    SHOW(atom.num);
    if (it->atom.num) printf(" atoms=%x", it->atom.En_bits & ((1 << it->atom.num) - 1));
    if (it->type > 0x81 && it->type < 0xa0 && it->type != ETE_PKT_I_TS_MARKER) SHOW(v_addr.val), SHOW(v_addr_ISA);
    if (it->context.updated) SHOW(context.EL), SHOW(context.SF), SHOW(context.NS);
    if (it->context.updated_c) SHOW(context.ctxtID);
    if (it->type == ETM4_PKT_I_TIMESTAMP) SHOW(ts.timestamp);
    if (it->type == ETM4_PKT_I_EXCEPT) SHOW(exception_info.exceptionType), SHOW(exception_info.addr_interp);
    if (it->type == ETM4_PKT_I_COMMIT) SHOW(commit_elements);
    OK(ocsd_pkt_str(OCSD_PROTOCOL_ETMV4I, it, text, sizeof text));
    printf(" %s", strtok(text, " "));
}

#define V3_FIELDS(PROTOCOL, ATOMS)                                                                 \
    if (it->type == PROTOCOL##_PKT_BRANCH_ADDRESS || it->type == PROTOCOL##_PKT_I_SYNC) {          \
        if (it->addr.valid_bits == 32) SHOW(addr.val), SHOW(curr_isa);                             \
        if (it->exception.bits.present) SHOW(exception.number), SHOW(exception.type);              \
    }                                                                                              \
    if (it->type == PROTOCOL##_PKT_TIMESTAMP) SHOW(timestamp);                                     \
    if (it->type == ATOMS) SHOW(atom.num)

static ocsd_datapath_resp_t packet(const void *name, const ocsd_datapath_op_t op, const ocsd_trc_index_t index,
                                   const void *any) {
    if (op != OCSD_OP_DATA) return OCSD_RESP_CONT;
    // The libraries cut the bytes before a sync point differently.
    int type = *(const int *)any, is_etm3 = !strcmp(name, "ETMV3"), is_etm4 = strchr(name, 'E') && !is_etm3;
    if (type == (is_etm4 ? ETM4_PKT_I_NOTSYNC : is_etm3 ? ETM3_PKT_NOTSYNC : 0)) return OCSD_RESP_CONT;
    printf("%s type=%x", (const char *)name, type);
    if (is_etm4) {
        etm4_packet(any);
    } else if (is_etm3) {
        const ocsd_etmv3_pkt *it = any;
        V3_FIELDS(ETM3, ETM3_PKT_P_HDR);
        if (it->type == ETM3_PKT_P_HDR) SHOW(p_hdr_fmt);
        if (it->exception.bits.present) SHOW(exception.bits.cm_resume);
    } else if (!strcmp(name, "PTM")) {
        const ocsd_ptm_pkt *it = any;
        V3_FIELDS(PTM, PTM_PKT_ATOM);
    } else {
        const ocsd_stm_pkt *it = any;
        SHOW(master), SHOW(channel), SHOW(pkt_has_marker), SHOW(pkt_has_ts);
        if (it->pkt_has_ts) SHOW(timestamp);
        if (it->type >= STM_PKT_D4 && it->type <= STM_PKT_D64) SHOW(payload.D8);
    }
    puts("");
    return answer();
}

static struct region {
    uint64_t address, size;
    uint8_t *bytes;
} regions[256], *regions_end = regions;

static uint32_t read_code(const void *context, const ocsd_vaddr_t address, const ocsd_mem_space_acc_t space,
                          const uint32_t size, uint8_t *into) {
    for (struct region *it = regions; it < regions_end; it++) {
        uint64_t within = address - it->address, len = it->size - within < size ? it->size - within : size;
        if (within < it->size) return memcpy(into, it->bytes + within, len), len;
    }
    return 0;
}

// The file that the rest of the job's line names.
static struct region load(FILE *job) {
    char path[4096];
    CHECK(fscanf(job, " %4095[^\n]", path) == 1);
    FILE *file = fopen(path, "rb");
    CHECK(file && !fseek(file, 0, SEEK_END));
    struct region all = {.size = ftell(file), .bytes = malloc(ftell(file) + 1)};
    rewind(file);
    CHECK(fread(all.bytes, 1, all.size, file) == all.size && !fclose(file));
    return all;
}

static int send(dcd_tree_handle_t tree, ocsd_datapath_op_t op, uint32_t at, uint32_t size, uint8_t *bytes, uint32_t *used) {
    ocsd_datapath_resp_t response = ocsd_dt_process_data(tree, op, at, size, bytes, used);
    while (is_waiting = 0, OCSD_DATA_RESP_IS_WAIT(response))
        response = ocsd_dt_process_data(tree, OCSD_OP_FLUSH, 0, 0, NULL, NULL);
    return OCSD_DATA_RESP_IS_CONT(response);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    FILE *job = fopen(argv[1], "r");
    int packets = !strcmp(argv[2], "packets"), buffers = !strcmp(argv[2], "buffers");
    waits = packets || !strcmp(argv[2], "waits");
    unsigned flags, count, config[16];
    CHECK(job && fscanf(job, "tree %x", &flags) == 1);
    dcd_tree_handle_t tree = ocsd_create_dcd_tree(flags ? OCSD_TRC_SRC_FRAME_FORMATTED : OCSD_TRC_SRC_SINGLE, flags);
    for (char name[16]; fscanf(job, " decoder %15s %x", name, &count) == 2;) {
        unsigned char id;
        for (unsigned at = 0; at < count; at++) CHECK(fscanf(job, "%x", &config[at]) == 1);
        OK(ocsd_dt_create_decoder(tree, name, packets ? OCSD_CREATE_FLG_PACKET_PROC : OCSD_CREATE_FLG_FULL_DECODER, config, &id));
        // OpenCSD 1.3.3 has no packet sink for ETE.
        if (packets && ocsd_dt_attach_packet_callback(tree, id, OCSD_C_API_CB_PKT_SINK, packet, strdup(name)))
            return puts("gave up"), 0;
    }
    if (!packets) OK(ocsd_dt_set_gen_elem_outfn(tree, element, NULL));
    if (!buffers) OK(ocsd_dt_add_callback_mem_acc(tree, 0, ~0ULL, OCSD_MEM_SPACE_ANY, read_code, NULL));
    for (uint64_t address, offset, size; fscanf(job, " code %" SCNx64 " %" SCNx64 " %" SCNx64, &address, &offset, &size) == 3;) {
        struct region it = {address, size, load(job).bytes + offset};
        *regions_end++ = it;
        if (buffers) OK(ocsd_dt_add_buffer_mem_acc(tree, address, OCSD_MEM_SPACE_ANY, it.bytes, size));
    }
    CHECK(fscanf(job, " trace") == 0);
    struct region trace = load(job);
    for (uint32_t at = 0, used; at < trace.size; at += used) {
        uint32_t most = waits ? 16u * (1 + rand() % 64) : ~0u, size = trace.size - at < most ? trace.size - at : most;
        if (!send(tree, OCSD_OP_DATA, at, size, trace.bytes + at, &used)) return puts("gave up"), 0;
    }
    // OpenCSD lets one source end while another waits.
    waits = 0;
    send(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    ocsd_destroy_dcd_tree(tree);
}
