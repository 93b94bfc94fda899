// A custom protocol, in which each byte is the number of one instruction that ran.
#include <opencsd/c_api/ocsd_c_api_cust_impl.h>

#include "common.h"

static ocsd_datapath_resp_t step(const ocsd_extern_dcd_cb_fns *lib, ocsd_trc_index_t index, const uint8_t *byte) {
    if (lib_cb_usePktMon(lib)) lib_cb_PktMon(lib, OCSD_OP_DATA, index, byte, 1, byte);
    if (lib_cb_usePktSink(lib)) lib_cb_PktDataSink(lib, OCSD_OP_DATA, index, byte);
    ocsd_instr_info info = {.isa = ocsd_isa_aarch64, .instr_addr = BASE + 4 * *byte};
    uint32_t size = 4;
    OK(lib_cb_MemAccess(lib, info.instr_addr, ID, OCSD_MEM_SPACE_EL1N, &size, (uint8_t *)&info.opcode));
    info.opcode = OPCODE(info.opcode);
    if (size != 4) {
        lib_cb_LogError(lib, OCSD_ERR_SEV_ERROR, OCSD_ERR_MEM_NACC, index, ID, "no such step");
        return OCSD_RESP_ERR_CONT;
    }
    OK(lib_cb_DecodeArmInst(lib, &info));
    CHECK(info.instr_size == 4 && (*byte == 1 ? info.type == OCSD_INSTR_BR && info.branch_addr == BASE : !info.type));
    ocsd_generic_trace_elem element = {.num_instr_range = 1};
    ocsd_gen_elem_init(&element, OCSD_GEN_TRC_ELEM_INSTR_RANGE);
    return lib_cb_GenElemOp(lib, index, ID, &element);
}

static ocsd_datapath_resp_t data_in(const void *lib, ocsd_datapath_op_t op, ocsd_trc_index_t index,
                                    uint32_t size, const uint8_t *bytes, uint32_t *used) {
    ocsd_datapath_resp_t answer = OCSD_RESP_CONT;
    if (op == OCSD_OP_EOT) lib_cb_LogMsg(lib, OCSD_ERR_SEV_INFO, "ended");
    if (op == OCSD_OP_DATA)
        for (*used = 0; *used < size && OCSD_DATA_RESP_IS_CONT(answer); ++*used)
            answer = step(lib, index + *used, bytes + *used);
    return answer;
}

static void set_flags(const void *lib, int flags) { lib_cb_updatePktCBFlags((ocsd_extern_dcd_cb_fns *)lib, flags); }

static ocsd_err_t create(int flags, const void *config, const ocsd_extern_dcd_cb_fns *lib, ocsd_extern_dcd_inst_t *created) {
    *created = (ocsd_extern_dcd_inst_t){data_in, set_flags, memcpy(malloc(sizeof *lib), lib, sizeof *lib), "steps", ID};
    return OCSD_OK;
}

static int destroyed;
static ocsd_err_t destroy(const void *lib) { return free((void *)lib), destroyed++, OCSD_OK; }
static ocsd_err_t get_id(const void *config, unsigned char *id) { return *id = ID, OCSD_OK; }

static ocsd_err_t to_text(const void *packet, char *text, int size) {
    snprintf(text, size, "step %d", *(const uint8_t *)packet);
    return OCSD_OK;
}

// A wait must not cost time for all the rest of the block. With this one, that would take minutes.
static void wait_in_a_long_block(void) {
    enum { SIZE = 1 << 26, WAITS = 10000 };
    uint8_t *block = memset(malloc(SIZE), 0, WAITS);
    unsigned char id;
    struct tally tally = {.tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0), .wait_every = 1};
    OK(ocsd_dt_create_decoder(tally.tree, "steps", OCSD_CREATE_FLG_FULL_DECODER, &id, &id));
    OK(ocsd_dt_set_gen_elem_outfn(tally.tree, count, &tally));
    OK(ocsd_dt_add_buffer_mem_acc(tally.tree, BASE, OCSD_MEM_SPACE_ANY, (uint8_t *)LOOP_OF_2, 16));
    for (uint32_t at = 0, used; at < WAITS; at += used) {
        CHECK(ocsd_dt_process_data(tally.tree, OCSD_OP_DATA, at, SIZE - at, block + at, &used) == OCSD_RESP_WAIT);
        tally.is_waiting = 0;
        CHECK(ocsd_dt_process_data(tally.tree, OCSD_OP_FLUSH, 0, 0, NULL, NULL) == OCSD_RESP_CONT);
    }
    CHECK(tally.instructions[0] == WAITS);
    ocsd_destroy_dcd_tree(tally.tree);
    free(block);
}

int main(void) {
    ocsd_extern_dcd_fact_t factory = {create, destroy, get_id, to_text, OCSD_PROTOCOL_END};
    OK(ocsd_register_custom_decoder("steps", &factory));
    CHECK(factory.protocol_id == OCSD_PROTOCOL_CUSTOM_0);
    CHECK(ocsd_register_custom_decoder("steps", &factory) == OCSD_ERR_DCDREG_NAME_REPEAT);
    wait_in_a_long_block();

    // A port with HSYNC alone, whose second frame names no ID.
    struct trace frames = {.bytes = {ID << 1 | 1, 1, 0xff, 0x7f, [19] = 1, [21] = 9}, .size = 34};
    unsigned char id;
    struct tally tally = {.tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_HAS_HSYNCS), .wait_every = 4};
    OK(ocsd_dt_create_decoder(tally.tree, "steps", OCSD_CREATE_FLG_FULL_DECODER, &factory, &id));
    OK(ocsd_dt_set_gen_elem_outfn(tally.tree, count, &tally));
    OK(ocsd_dt_add_buffer_mem_acc(tally.tree, BASE, OCSD_MEM_SPACE_ANY, (uint8_t *)LOOP_OF_2, 16));
    OK(ocsd_dt_set_pkt_protocol_printer(tally.tree, id, 0));
    OK(ocsd_dt_set_pkt_protocol_printer(tally.tree, id, 1));
    keep_log(tally.tree);
    feed(&tally, &frames);
    ocsd_dt_process_data(tally.tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    CHECK(tally.instructions[0] == 14 + 15 - 1);
    CHECK(strstr(logged, "Idx:19; ID:10; [0x01 ];\tstep 1\nIdx:19; ID:10;\tstep 1\n"));
    CHECK(strstr(logged, "TrcIdx=21; CS ID=10; no such step") && strstr(logged, "ended"));

    char text[16];
    OK(ocsd_pkt_str(factory.protocol_id, "\3", text, sizeof text));
    CHECK(!strcmp(text, "step 3"));
    OK(ocsd_deregister_decoders());
    CHECK(ocsd_pkt_str(factory.protocol_id, "\3", text, sizeof text) == OCSD_ERR_NO_PROTOCOL);
    ocsd_destroy_dcd_tree(tally.tree);
    CHECK(destroyed == 2);
}
