//! A tree's decoders, by trace ID.

use super::{Builtin, Decoder, Stats};

/// The first trace ID that no source can have.
const IDS: u8 = 0x70;

/// A flush reaches a built-in decoder with no indirect call.
pub enum AnyDecoder {
    Builtin(Box<Builtin>),
    Custom(Box<dyn Decoder>),
}

impl AnyDecoder {
    #[inline(always)]
    pub fn get(&mut self) -> &mut dyn Decoder {
        match self {
            Self::Builtin(decoder) => &mut **decoder,
            Self::Custom(decoder) => &mut **decoder,
        }
    }
}

pub struct Source {
    pub decoder: AnyDecoder,
    /// Boxed, because the client keeps its address.
    pub stats: Box<Stats>,
}

/// Every flush looks up the source that was used last. That one is kept apart, so that the
/// processor can go on to it without waiting for the key.
pub struct Sources {
    recent_key: u8,
    recent: Option<Source>,
    others: [Option<Source>; IDS as usize],
}

impl Sources {
    pub fn new() -> Self {
        Self { recent_key: 0, recent: None, others: [const { None }; IDS as usize] }
    }

    /// Where the source `key` is or would be.
    #[inline(always)]
    pub fn place(&mut self, key: u8) -> Option<&mut Option<Source>> {
        if key != self.recent_key {
            self.bring_forward(key)?;
        }
        Some(&mut self.recent)
    }

    #[inline(always)]
    pub fn get(&mut self, key: u8) -> Option<&mut Source> {
        self.place(key)?.as_mut()
    }

    /// In rising order.
    pub fn keys(&self) -> impl Iterator<Item = u8> {
        let is_recent = |key| key == self.recent_key && self.recent.is_some();
        (0..IDS).filter(move |&key| is_recent(key) || self.others[usize::from(key)].is_some())
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Source> {
        self.others.iter_mut().chain([&mut self.recent]).flatten()
    }

    #[cold]
    fn bring_forward(&mut self, key: u8) -> Option<()> {
        let wanted = self.others.get_mut(usize::from(key))?.take();
        self.others[usize::from(self.recent_key)] = std::mem::replace(&mut self.recent, wanted);
        self.recent_key = key;
        Some(())
    }
}
