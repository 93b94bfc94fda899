// What the C tests share: a small ETMv4 trace writer, two loops to trace, and a tally.
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #holds), exit(1)))
#define OK(call) CHECK((call) == OCSD_OK)

enum { BASE = 0x1000, ID = 0x10 };
// Arm code is little-endian, whatever the host is.
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define OPCODE(word) __builtin_bswap32(word)
#else
#define OPCODE(word) (word)
#endif
#define NOP OPCODE(0xd503201f)
static const uint32_t LOOP_OF_2[4] = {NOP, OPCODE(0x17ffffff)}, LOOP_OF_3[4] = {NOP, NOP, OPCODE(0x17fffffe)};

static const ocsd_etmv4_cfg CONFIG = {.reg_idr1 = 0x4100f403, .reg_idr2 = 0x488, .reg_configr = 0x41,
                                      .reg_traceidr = ID, .arch_ver = ARCH_V8, .core_prof = profile_CortexA};

struct trace {
    uint8_t bytes[8192];
    uint32_t size;
};

#define PUT(trace, ...) put(trace, (uint8_t[]){__VA_ARGS__}, sizeof (uint8_t[]){__VA_ARGS__})
static inline void put(struct trace *trace, const uint8_t *bytes, size_t size) {
    memcpy(trace->bytes + trace->size, bytes, size);
    trace->size += size;
}

// A-sync and Trace Info.
static inline void put_sync(struct trace *trace) { PUT(trace, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 0); }

// `process` goes round the loop at `address` TURNS times: enough to reach the fast path.
enum { TURNS = 150 };
static inline void put_run(struct trace *trace, uint8_t process, uint16_t address) {
    PUT(trace, 0x04, 0x82, address >> 2 & 0x7f, address >> 9, 0, 0, 0xb0, process, 0, 0, 0);
    for (int turn = 0; turn < TURNS; turn += 3) PUT(trace, 0xff);
}

struct tally {
    dcd_tree_handle_t tree;
    uint32_t process, instructions[4], kinds[OCSD_GEN_TRC_ELEM_CUSTOM + 1];
    unsigned wait_every, elements, is_waiting;
    void (*hook)(struct tally *, const ocsd_generic_trace_elem *);
};

static inline ocsd_datapath_resp_t count(const void *context, ocsd_trc_index_t index, uint8_t id,
                                         const ocsd_generic_trace_elem *element) {
    struct tally *tally = (struct tally *)context;
    CHECK(!tally->is_waiting && id == ID);
    tally->kinds[element->elem_type]++;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_PE_CONTEXT) tally->process = element->context.context_id;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        tally->instructions[tally->process] += element->num_instr_range;
    if (tally->hook) tally->hook(tally, element);
    tally->is_waiting = tally->wait_every && ++tally->elements % tally->wait_every == 0;
    return tally->is_waiting ? OCSD_RESP_WAIT : OCSD_RESP_CONT;
}

// A tree for one ETMv4 source without frames.
static inline dcd_tree_handle_t start(struct tally *tally, int flags) {
    unsigned char id;
    *tally = (struct tally){.tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0)};
    OK(ocsd_dt_create_decoder(tally->tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER | flags, &CONFIG, &id));
    OK(ocsd_dt_set_gen_elem_outfn(tally->tree, count, tally));
    CHECK(id == ID);
    return tally->tree;
}

// Gives all of `trace`, flushing as asked, and returns the last answer.
static inline ocsd_datapath_resp_t feed(struct tally *tally, const struct trace *trace) {
    ocsd_datapath_resp_t answer = OCSD_RESP_CONT;
    for (uint32_t at = 0, used; at < trace->size && !OCSD_DATA_RESP_IS_FATAL(answer); at += used) {
        answer = ocsd_dt_process_data(tally->tree, OCSD_OP_DATA, at, trace->size - at, trace->bytes + at, &used);
        while (OCSD_DATA_RESP_IS_WAIT(answer)) {
            tally->is_waiting = 0;
            answer = ocsd_dt_process_data(tally->tree, OCSD_OP_FLUSH, 0, 0, NULL, NULL);
        }
    }
    return answer;
}

static char logged[1 << 16];

static inline void keep(const void *context, const char *text, int length) {
    CHECK(strlen(text) == (size_t)length && strlen(logged) + length < sizeof logged);
    strcat(logged, text);
}

static inline void keep_log(dcd_tree_handle_t tree) {
    logged[0] = 0;
    OK(ocsd_def_errlog_init(OCSD_ERR_SEV_INFO, 1));
    OK(ocsd_def_errlog_config_output(C_API_MSGLOGOUT_FLG_NONE, NULL));
    OK(ocsd_def_errlog_set_strprint_cb(tree, NULL, keep));
}
