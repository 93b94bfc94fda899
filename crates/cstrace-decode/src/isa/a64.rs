//! A64, where one top-level group holds everything that affects flow, `UDF` aside.

use super::{Class, Condition, Instruction, Isa, bit, bits, sign_extend};

#[inline(always)]
pub(super) fn classify(opcode: u32, address: u64) -> Instruction {
    if is_plain(opcode) {
        Instruction::of(Class::Ordinary)
    } else if bits(opcode, 31, 16) == 0 {
        Instruction::of(Class::Undefined)
    } else {
        branch_or_system(opcode, address)
    }
}

/// Whether it is outside that group and not `UDF`, and so is ordinary.
#[inline(always)]
pub(crate) fn is_plain(opcode: u32) -> bool {
    bits(opcode, 28, 26) != 0b101 && bits(opcode, 31, 16) != 0
}

/// The group "Branches, Exception Generating and System instructions".
#[inline(always)]
fn branch_or_system(opcode: u32, address: u64) -> Instruction {
    let direct = |class, high, low| {
        let words = sign_extend(bits(opcode, high, low), high - low + 1);
        Instruction::direct(class, address.wrapping_add_signed(i64::from(words) * 4), Isa::A64)
    };
    let jump = |high, low| direct(Class::Jump, high, low);
    match (bits(opcode, 31, 29), bits(opcode, 25, 24)) {
        (0b000, _) => jump(25, 0),
        (0b100, _) => direct(Class::Call, 25, 0),
        // CBZ, CBNZ
        (0b001 | 0b101, 0b00 | 0b01) => jump(23, 5).when(Condition::Encoded),
        // TBZ, TBNZ
        (0b001 | 0b101, _) => jump(18, 5).when(Condition::Encoded),
        // B.cond, BC.cond
        (0b010, 0b00) => jump(23, 5).when(Condition::from_code(bits(opcode, 3, 0))),
        // RETAASPPC, RETABSPPC: the label is a modifier for authentication, not the target.
        (0b010, 0b01) if bits(opcode, 23, 22) == 0 && bits(opcode, 4, 0) == 0b11111 => {
            Instruction::of(Class::Return)
        }
        (0b011 | 0b111, 0b00 | 0b01) if is_compare_and_branch(opcode) => {
            jump(13, 5).when(Condition::Compare)
        }
        (0b110, 0b00 | 0b01) => Instruction::of(exception_or_system(opcode)),
        (0b110, _) => Instruction::of(branch_to_register(opcode)),
        _ => Instruction::of(Class::Ordinary),
    }
}

/// Whether an encoding in the space of FEAT_CMPBR is allocated.
fn is_compare_and_branch(opcode: u32) -> bool {
    let (sf, immediate, cc) = (bit(opcode, 31), bit(opcode, 24), bits(opcode, 23, 21));
    let has_form = match (immediate, bits(opcode, 15, 14)) {
        // CB<cc> with a register or an immediate
        (_, 0b00) | (1, 0b10) => true,
        // CBB<cc>, CBH<cc>
        (0, 0b10 | 0b11) => sf == 0,
        _ => false,
    };
    has_form && !matches!(cc, 0b100 | 0b101)
}

fn exception_or_system(opcode: u32) -> Class {
    match opcode {
        // WFE, WFI
        0xd503_205f | 0xd503_207f => Class::Wait,
        // WFET and WFIT, with any register
        0xd503_1000..=0xd503_103f => Class::Wait,
        0xd523_3060..=0xd523_307f => Class::TransactionStart,
        _ if opcode & 0xffe0_001f == 0xd400_0001 => Class::SupervisorCall,
        _ if opcode & 0xffff_f01f == 0xd503_301f => barrier(opcode),
        _ => Class::Ordinary,
    }
}

fn barrier(opcode: u32) -> Class {
    match bits(opcode, 7, 5) {
        // DSB with the nXS qualifier
        0b001 if bits(opcode, 9, 8) == 0b10 => Class::DataBarrier,
        // DSB, of which SSBB and PSSBB are aliases, and DMB
        0b100 | 0b101 => Class::DataBarrier,
        0b110 => Class::Isb,
        _ => Class::Ordinary,
    }
}

/// The table "Unconditional branch (register)".
fn branch_to_register(opcode: u32) -> Class {
    const PLAIN: u32 = 0b00_0000;
    const KEY_A: u32 = 0b00_0010;
    const KEY_B: u32 = 0b00_0011;

    if bits(opcode, 20, 16) != 0b11111 {
        return Class::Ordinary;
    }
    let (opc, op3) = (bits(opcode, 24, 21), bits(opcode, 15, 10));
    let (rn, op4) = (bits(opcode, 9, 5), bits(opcode, 4, 0));
    match (opc, op3, rn, op4) {
        // BR, BRAAZ, BRAA
        (0b0000, PLAIN, _, 0) | (0b0000, KEY_A | KEY_B, _, 31) | (0b1000, KEY_A | KEY_B, _, _) => {
            Class::IndirectJump
        }
        // BLR, BLRAAZ, BLRAA
        (0b0001, PLAIN, _, 0) | (0b0001, KEY_A | KEY_B, _, 31) | (0b1001, KEY_A | KEY_B, _, _) => {
            Class::IndirectCall
        }
        // RET, RETAA, RETAASPPCR
        (0b0010, PLAIN, _, 0) | (0b0010, KEY_A | KEY_B, 31, _) => Class::Return,
        // ERET, ERETAA
        (0b0100, PLAIN, 31, 0) | (0b0100, KEY_A | KEY_B, 31, 31) => Class::ExceptionReturn,
        // TEXIT
        (0b0111, 0 | 1, 31, 0) => Class::ExceptionReturn,
        _ => Class::Ordinary,
    }
}
