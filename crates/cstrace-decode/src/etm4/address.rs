//! The forms of an address field.

use crate::Pc;

/// How to expand one form. As a table, it spares the inner loop a branch that no predictor
/// can guess. Its fields are whole words, so that each use is one instruction.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Layout {
    /// The bits of the field that move up by two places, by one, and not at all.
    up_two: u64,
    up_one: u64,
    in_place: u64,
    thumb: u64,
    /// Which earlier address gives the other bits, and which bits those are.
    base: Age,
    kept: u64,
    /// The length of the field, with one byte for a header.
    pub packet_len: Length,
}

#[derive(Clone, Copy)]
enum Age {
    Newest,
    Middle,
    Oldest,
}

/// As an enum, it needs no bounds check.
#[derive(Clone, Copy)]
pub(super) enum Length {
    One = 1,
    Two = 2,
    Three = 3,
    Five = 5,
    Nine = 9,
}

/// By twice the form, plus bit 7 of the first byte, which makes a short form two bytes long.
static LAYOUTS: [Option<Layout>; 32] = {
    let mut table = [None; 32];
    let mut at = 0;
    while at < 32 {
        table[at] = Layout::new(at / 2, at % 2 == 1);
        at += 1;
    }
    table
};

impl Layout {
    /// 0 to 2 repeat an earlier address, 5 and 6 are short, and the others are long. The second
    /// of each pair is T32.
    #[inline(always)]
    pub const fn new(form: usize, more: bool) -> Option<Self> {
        let (thumb, packet_len) = match form {
            0..=2 => {
                let base = [Age::Newest, Age::Middle, Age::Oldest][form];
                let (up_two, up_one, in_place, thumb, packet_len) = (0, 0, 0, 0, Length::One);
                return Some(Self { up_two, up_one, in_place, thumb, base, kept: !0, packet_len });
            }
            5 | 6 => (form == 6, if more { Length::Three } else { Length::Two }),
            0xa | 0xb => (form == 0xb, Length::Five),
            0xd | 0xe => (form == 0xe, Length::Nine),
            _ => return None,
        };
        let bytes = packet_len as u32 - 1;
        let field = u64::MAX >> (64 - 8 * bytes);
        let (up_two, up_one, in_place) = match (thumb, bytes) {
            (true, _) => (0, 0x7f, field & !0xff),
            (false, 1 | 2) => (0x7f, field & 0xff00, 0),
            (false, _) => (0x7f, 0x7f00, field & !0xffff),
        };
        let (kept, thumb) = (!(up_two << 2 | up_one << 1 | in_place | 3), thumb as u64);
        Some(Self { up_two, up_one, in_place, thumb, base: Age::Newest, kept, packet_len })
    }

    /// The layout of a field that starts with `first`. `form` is numbered as in the low four
    /// bits of an Address or Q header.
    #[inline(always)]
    pub fn of(form: u8, first: u8) -> Option<&'static Self> {
        LAYOUTS.get(usize::from(form) << 1 | usize::from(first >> 7))?.as_ref()
    }

    /// The address in the little-endian `field`, whose bytes past its length are ignored.
    #[inline(always)]
    pub fn expand(&self, field: u64, earlier: &[Pc; 3], width: u64) -> Pc {
        let given = (field & self.in_place) + 2 * (field & self.up_one) + 4 * (field & self.up_two);
        Pc(earlier[self.base as usize].0 & self.kept & width | given | self.thumb)
    }
}
