//! What the decoders of instruction trace share. Only their `decode` loops differ.

/// Gives a protocol's `Decoder`, which has a `parser`, an `interpreter` and an `offset`, the
/// methods that take no bytes.
macro_rules! stream_methods {
    () => {
        /// Sets the offset of the next byte, which events are numbered by.
        pub fn set_offset(&mut self, offset: u64) {
            self.offset = offset;
        }

        /// Reports that trace is missing here. Decoding resumes at the next sync point.
        pub fn lose(
            &mut self,
            cause: crate::Cause,
            cache: &mut BlockCache<dyn Memory + '_>,
            sink: &mut dyn Sink,
        ) {
            // A packet that the loss cut short is part of that loss.
            if let Some(last) = self.parser.finish()
                && matches!(last.packet, super::Packet::Unsynchronised { .. })
            {
                self.interpreter.packet(last.offset, last.packet);
            }
            self.interpreter.lose(self.offset, cause);
            self.interpreter.drain(cache, sink);
        }

        /// Reports an event from outside the stream, such as a trigger, at the current offset.
        pub fn insert(
            &mut self,
            event: Event,
            cache: &mut BlockCache<dyn Memory + '_>,
            sink: &mut dyn Sink,
        ) {
            self.interpreter.insert(self.offset, event);
            self.interpreter.drain(cache, sink);
        }

        /// Ends the stream with [`Event::TraceEnd`]. The decoder can then take another.
        pub fn finish(&mut self, cache: &mut BlockCache<dyn Memory + '_>, sink: &mut dyn Sink) {
            if let Some(last) = self.parser.finish() {
                self.interpreter.packet(last.offset, last.packet);
            }
            self.interpreter.finish(self.offset);
            self.interpreter.drain(cache, sink);
        }
    };
}
pub(crate) use stream_methods;
