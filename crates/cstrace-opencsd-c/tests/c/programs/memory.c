// Every kind of accessor, and every way in which the code behind an address can change.
#include "common.h"

static struct tally tally;
static struct trace one_run, switches;
static uint32_t buffer[4];

// The code of each process at BASE, which is all that it has.
static const uint32_t *programs[4];
static unsigned reads;

// Answers for whichever process the last context element named, as perf does.
static uint32_t read_process(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                             uint8_t id, uint32_t size, uint8_t *into) {
    CHECK(id == ID && space == OCSD_MEM_SPACE_EL1N && !tally.is_waiting);
    reads++;
    if (!programs[tally.process] || address - BASE >= sizeof buffer) return 0;
    if (size > BASE + sizeof buffer - address) size = BASE + sizeof buffer - address;
    memcpy(into, (const char *)programs[tally.process] + (address - BASE), size);
    return size;
}

static void start_processes(void) {
    programs[1] = LOOP_OF_2, programs[2] = LOOP_OF_3, reads = 0;
    OK(ocsd_dt_add_callback_trcid_mem_acc(start(&tally, 0), 0, ~0ULL, OCSD_MEM_SPACE_ANY, read_process, NULL));
}

static void finish(uint32_t first, uint32_t second) {
    CHECK(tally.instructions[1] == first * TURNS && tally.instructions[2] == second * TURNS);
    ocsd_destroy_dcd_tree(tally.tree);
}

static void two_processes_at_one_address(void) {
    for (unsigned wait_every = 0; wait_every < 8; wait_every++) {
        start_processes();
        tally.wait_every = wait_every;
        feed(&tally, &switches);
        CHECK(reads < 20);
        finish(3 * 2, 2 * 3);
    }
}

static void a_process_maps_and_replaces_its_code(void) {
    start_processes();
    programs[1] = NULL;
    feed(&tally, &one_run);
    CHECK(tally.kinds[OCSD_GEN_TRC_ELEM_ADDR_NACC] == 1);
    programs[1] = LOOP_OF_2;
    feed(&tally, &one_run);
    programs[1] = LOOP_OF_3;
    feed(&tally, &one_run);
    programs[1] = NULL;
    feed(&tally, &one_run);
    finish(2 + 3, 0);
}

// Two mappings lie close together, and a read from the first runs on through its file.
static uint32_t read_past_mapping(const void *context, ocsd_vaddr_t address, ocsd_mem_space_acc_t space,
                                  uint32_t size, uint8_t *into) {
    const char *file = (const char *)(address < BASE + 64 ? LOOP_OF_2 : LOOP_OF_3);
    for (uint32_t at = 0; at < size; at++) into[at] = file[(address + at) % sizeof buffer];
    return size;
}

static void one_mapping_never_stands_in_for_the_next(void) {
    struct trace trace = one_run;
    put_run(&trace, 2, BASE + 64);
    OK(ocsd_dt_add_callback_mem_acc(start(&tally, 0), 0, ~0ULL, OCSD_MEM_SPACE_N, read_past_mapping, NULL));
    feed(&tally, &trace);
    finish(2, 3);
}

static void start_buffer(void) {
    memcpy(buffer, LOOP_OF_2, sizeof buffer);
    OK(ocsd_dt_add_buffer_mem_acc(start(&tally, 0), BASE, OCSD_MEM_SPACE_ANY, (uint8_t *)buffer, sizeof buffer));
}

static void a_buffer_is_rewritten_between_calls(void) {
    struct trace atoms = {.size = TURNS / 3};
    memset(atoms.bytes, 0xff, atoms.size);
    start_buffer();
    feed(&tally, &one_run);
    memcpy(buffer, LOOP_OF_3, sizeof buffer);
    feed(&tally, &atoms);
    finish(2 + 3, 0);
}

static void rewrite_at_context(struct tally *tally, const ocsd_generic_trace_elem *element) {
    if (element->elem_type == OCSD_GEN_TRC_ELEM_PE_CONTEXT)
        memcpy(buffer, tally->process == 1 ? LOOP_OF_2 : LOOP_OF_3, sizeof buffer);
}

static void swap_accessor_half_way(struct tally *tally, const ocsd_generic_trace_elem *element) {
    if (tally->kinds[OCSD_GEN_TRC_ELEM_INSTR_RANGE] != TURNS / 3) return;
    OK(ocsd_dt_remove_mem_acc(tally->tree, BASE + 4, OCSD_MEM_SPACE_ANY));
    OK(ocsd_dt_add_buffer_mem_acc(tally->tree, BASE, OCSD_MEM_SPACE_ANY, (uint8_t *)LOOP_OF_3, sizeof buffer));
}

static void rewrite_half_way(struct tally *tally, const ocsd_generic_trace_elem *element) {
    if (tally->kinds[OCSD_GEN_TRC_ELEM_INSTR_RANGE] == TURNS / 3) memcpy(buffer, LOOP_OF_3, sizeof buffer);
}

static void callbacks_change_the_code(void) {
    start_buffer();
    tally.hook = rewrite_at_context;
    feed(&tally, &switches);
    finish(3 * 2, 2 * 3);
    for (int is_cached = 0; is_cached < 2; is_cached++) {
        start_buffer();
        OK(ocsd_dt_set_mem_acc_cacheing(tally.tree, is_cached, 2048, 16));
        tally.hook = is_cached ? swap_accessor_half_way : rewrite_half_way;
        feed(&tally, &one_run);
        CHECK(tally.instructions[1] == TURNS / 3 * (2 + 3 + 3));
        ocsd_destroy_dcd_tree(tally.tree);
    }
}

static void the_end_of_a_long_block_changes(void) {
    enum { LENGTH = 1000 };
    static uint32_t code[LENGTH];
    for (int at = 0; at < LENGTH; at++) code[at] = NOP;
    OK(ocsd_dt_add_buffer_mem_acc(start(&tally, 0), BASE, OCSD_MEM_SPACE_ANY, (uint8_t *)code, sizeof code));
    for (int last = LENGTH - 1; last > LENGTH - 3; last--) {
        code[last] = OPCODE(0x18000000 - last);
        feed(&tally, &one_run);
    }
    finish(2 * LENGTH - 1, 0);
}

static void files_and_their_regions(void) {
    FILE *file = fopen("code.bin", "wb");
    CHECK(file && fwrite(LOOP_OF_2, 16, 1, file) && fwrite(LOOP_OF_3, 16, 1, file) && !fclose(file));
    dcd_tree_handle_t tree = start(&tally, 0);
    CHECK(ocsd_dt_add_binfile_mem_acc(tree, BASE, OCSD_MEM_SPACE_ANY, "absent") == OCSD_ERR_MEM_ACC_FILE_NOT_FOUND);
    OK(ocsd_dt_add_binfile_mem_acc(tree, BASE, OCSD_MEM_SPACE_S, "code.bin"));
    feed(&tally, &one_run);
    CHECK(tally.instructions[1] == 0);
    OK(ocsd_dt_add_binfile_mem_acc(tree, BASE, OCSD_MEM_SPACE_N, "code.bin"));
    feed(&tally, &one_run);

    ocsd_file_mem_region_t regions[] = {{0, 0x8000, 16}, {16, BASE, 16}, {24, 0x9000, 16}};
    CHECK(ocsd_dt_add_binfile_region_mem_acc(tree, regions, 2, OCSD_MEM_SPACE_N, "code.bin") == OCSD_ERR_MEM_ACC_OVERLAP);
    OK(ocsd_dt_remove_mem_acc(tree, BASE, OCSD_MEM_SPACE_N));
    CHECK(ocsd_dt_remove_mem_acc(tree, BASE, OCSD_MEM_SPACE_N) == OCSD_ERR_INVALID_PARAM_VAL);
    CHECK(ocsd_dt_add_binfile_region_mem_acc(tree, regions, 3, OCSD_MEM_SPACE_N, "code.bin") == OCSD_ERR_MEM_ACC_RANGE_INVALID);
    OK(ocsd_dt_add_binfile_region_mem_acc(tree, regions, 2, OCSD_MEM_SPACE_N, "code.bin"));
    feed(&tally, &one_run);
    keep_log(tree);
    ocsd_tl_log_mapped_mem_ranges(tree);
    CHECK(strstr(logged, "0x8000..=0x800f in spaces 0x06: file"));
    finish(2 + 3, 0);
}

int main(void) {
    put_sync(&one_run);
    put_run(&one_run, 1, BASE);
    put_sync(&switches);
    for (int turn = 0; turn < 5; turn++) put_run(&switches, 1 + turn % 2, BASE);

    two_processes_at_one_address();
    a_process_maps_and_replaces_its_code();
    one_mapping_never_stands_in_for_the_next();
    a_buffer_is_rewritten_between_calls();
    callbacks_change_the_code();
    the_end_of_a_long_block_changes();
    files_and_their_regions();
}
