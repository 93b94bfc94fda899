//! Where a decoder gets the traced program's code.

use crate::Context;

/// Names one state of one address space.
///
/// Decoders cache what they read under this name, so equal views must give equal bytes at
/// every address. Code that is replaced needs a new view. Contexts that see the same code, such
/// as all threads in one kernel, should share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct View(pub u64);

/// A point in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    /// The offset of a packet.
    pub offset: u64,
    /// The latest timestamp. A timestamp follows the code that it dates, so this is a lower
    /// bound. A memory that needs the upper bound can look it up by the offset.
    pub time: Option<u64>,
}

/// Names a file of code. The [`Memory`] chooses the numbers, and events hand them back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub u32);

/// Code from some address on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Code<'a> {
    /// Any number of bytes, never past where another mapping takes over. Empty if there is no code.
    pub bytes: &'a [u8],
    /// The image that is mapped there, even if its bytes are missing.
    pub image: Option<ImageId>,
}

/// The code of the traced system, by address space, time and address.
pub trait Memory {
    /// The code that `context` sees from `moment` on. Asked at every context and timestamp.
    fn view(&mut self, context: &Context, moment: Moment) -> View;

    /// The code at `address` in `view`.
    fn code(&mut self, view: View, address: u64) -> Code<'_>;

    /// Whether it is sure to have no image anywhere, which saves asking for each PC sample.
    fn is_empty(&self) -> bool {
        false
    }

    /// Whether the `len` bytes at `address` are still those that came with `image`.
    ///
    /// This is for a memory that cannot promise that a view stays the same. It gives changed
    /// bytes a new [`ImageId`], and works with a sink that answers [`Sink::trusts`](crate::Sink).
    fn still_holds(&mut self, view: View, address: u64, len: u64, image: Option<ImageId>) -> bool {
        let _ = (view, address, len, image);
        true
    }
}

/// Fixed pieces of code that every context sees: (address, bytes), the first match winning.
///
/// The [`ImageId`] of a piece is its position.
#[derive(Clone, Debug, Default)]
pub struct Regions<'a>(Vec<(u64, &'a [u8])>);

impl<'a> FromIterator<(u64, &'a [u8])> for Regions<'a> {
    fn from_iter<I: IntoIterator<Item = (u64, &'a [u8])>>(regions: I) -> Self {
        Self(regions.into_iter().collect())
    }
}

impl Memory for Regions<'_> {
    fn view(&mut self, _: &Context, _: Moment) -> View {
        View::default()
    }

    fn code(&mut self, _: View, address: u64) -> Code<'_> {
        let found = self.0.iter().zip(0..).find_map(|(&(start, bytes), id)| {
            let bytes = bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
            (!bytes.is_empty()).then_some((bytes, id))
        });
        let Some((bytes, id)) = found else { return Code::default() };
        // An earlier piece wins from its start on.
        let earlier = self.0[..id as usize].iter().filter(|(_, bytes)| !bytes.is_empty());
        let distances = earlier.filter_map(|(start, _)| start.checked_sub(address));
        let len = distances.fold(bytes.len() as u64, u64::min);
        Code { bytes: &bytes[..len as usize], image: Some(ImageId(id)) }
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_ends_where_an_earlier_one_starts() {
        let mut regions = Regions::from_iter([(4, &[1; 2][..]), (0, &[2; 8][..])]);
        let mut at = |address| regions.code(View::default(), address).bytes.to_vec();
        assert_eq!([at(1), at(4), at(6)], [vec![2; 3], vec![1; 2], vec![2; 2]]);
    }
}
