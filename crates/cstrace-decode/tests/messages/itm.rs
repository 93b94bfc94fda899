use cstrace_decode::itm::{Config, SYNC};
use cstrace_decode::{
    Counters, Delay, Event, HandlerStep, ImageId, LowBytes, Message, Origin, Sample, Vector,
    Watchpoint,
};
use cstrace_encode::itm::{Item, encode, random};
use proptest::prelude::*;

use crate::{CODE, cases, decode, lines, overflow};

fn event(item: Item, prescaler: u64) -> Event {
    let image = |pc| CODE.contains(&pc).then_some(ImageId(0));
    match item {
        Item::Write(port, (data, size)) => {
            let origin = Origin::Port(port);
            Event::Message(Message { origin, data: data.into(), bits: 8 * size, marked: false })
        }
        Item::Sample(None) => Event::Sample(Sample::Asleep),
        Item::Sample(Some(pc)) => {
            Event::Sample(Sample::At { address: pc.into(), image: image(pc) })
        }
        Item::Exception(number, step) => {
            let steps = [HandlerStep::Entered, HandlerStep::Exited, HandlerStep::Resumed];
            Event::Handler { vector: Vector::M(number), step: steps[usize::from(step - 1)] }
        }
        Item::Watchpoint { comparator, pc, address, access } => Event::Watchpoint(Watchpoint {
            comparator,
            pc: pc.map(|value| LowBytes { value, size: 4 }),
            image: pc.and_then(image),
            address: address.map(|low| LowBytes { value: low.into(), size: 2 }),
            value: access.map(|(_, (value, size))| LowBytes { value, size }),
            is_write: access.is_some_and(|(is_write, _)| is_write),
        }),
        Item::CounterWrap(counters) => Event::CounterWrap(Counters::Dwt(counters)),
        Item::LocalTime(ticks, delay) => Event::LocalTimestamp {
            cycles: u64::from(ticks) * prescaler,
            delay: Delay { timestamp: delay & 1 != 0, packet: delay & 2 != 0 },
        },
        Item::GlobalTime(time) => Event::Timestamp { time, cycles: None },
        Item::Overflow => overflow()[0],
    }
}

fn truth(items: &[Item], prescaler: u64) -> Vec<Event> {
    let events = |&item: &Item| {
        std::iter::once(event(item, prescaler))
            .chain((item == Item::Overflow).then(|| overflow()[1]))
    };
    items.iter().flat_map(events).collect()
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn round_trip(seed: u64, prescale in 0..4u32, period in prop::option::of(1..500usize)) {
        let items = random(seed, 300, CODE.start - 0x100..CODE.end + 0x100);
        let config = Config { tcr: prescale << 8, starts_aligned: period.is_none() };
        prop_assert_eq!(decode(config, &encode(&items, period)), truth(&items, 4u64.pow(prescale)));
    }

    /// Pages and the high bits of global time are left out: a late start cannot know them.
    #[test]
    fn without_sync_a_late_start_gives_the_rest(seed: u64, start in 1..500usize) {
        let mut items = random(seed, 500, CODE);
        items.retain(|item| !matches!(item, Item::Write(32.., _) | Item::GlobalTime(_)));
        let events = decode(Config::default(), &encode(&items, None)[start..]);
        // The first can be the last part of a watchpoint.
        let events = &events[if lines(&events)[0] == "gap no-sync" { 3 } else { 1 }..];
        prop_assert!(events.len() > 200 && truth(&items, 1).ends_with(events));
    }
}

fn text(events: &[Event]) -> String {
    let piece = |event: &Event| match event {
        Event::Message(message) => message.bytes().map(char::from).collect(),
        Event::GapEnd { .. } => String::new(),
        other => format!("<{other}>"),
    };
    events.iter().map(piece).collect()
}

#[test]
fn text_needs_no_sync() {
    let stream = encode(&Item::text(0, "Hello, world"), None);
    assert_eq!(text(&decode(Config::default(), &stream[..4])), "He");
    assert_eq!(text(&decode(Config::default(), &stream)), "Hello, world");
    // `e` is also the header of a watchpoint.
    assert_eq!(text(&decode(Config::default(), &stream[3..])), "<gap no-sync>o, world");
}

#[test]
fn the_end_of_a_payload_is_not_taken_for_packets() {
    // In these words are an overflow, a timestamp, a page, and a character for port 0.
    for word in [0x7000_0000, 0x2000_0000, 0x1800_0000, 0x4101_0000, 0x7001_3070] {
        let round = [vec![Item::Write(1, (word, 4)); 2], Item::text(0, "ok")].concat();
        let items = round.repeat(8);
        for start in 1..5 {
            let events = decode(Config::default(), &encode(&items, None)[start..]);
            assert_eq!(lines(&events)[0], "gap no-sync", "{word:x} from {start}");
            assert!(events.len() > 12 && truth(&items[1..], 1).ends_with(&events[2..]));
        }
    }
}

#[test]
fn noise_gives_no_messages() {
    let mut state = 1u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 56) as u8
    });
    let noise: Vec<_> = noise.take(1 << 16).collect();
    assert_eq!(lines(&decode(Config::default(), &noise)), ["gap no-sync"]);
}

#[test]
fn an_endless_timestamp_is_one_gap() {
    for header in [0xc0, 0x94, 0xb4, 0x88] {
        let after = encode(&Item::text(0, "ok"), Some(99));
        let stream = [&SYNC[..], &[header], &[0x80; 10_000], &after].concat();
        assert_eq!(text(&decode(Config::default(), &stream)), "<gap bad-packet>ok");
    }
}

#[test]
fn decoding_resumes_after_damage_with_no_sync() {
    let half = encode(&Item::text(0, "Hello, world"), None);
    let stream = [&half[..], &[0x04], &half].concat();
    let expected = "Hello, world<gap bad-packet>lo, world";
    assert_eq!(text(&decode(Config::default(), &stream)), expected);
}

#[test]
fn a_sync_can_be_of_any_length() {
    let stream = [&SYNC[..], b"\x01a", &[0; 1000], &SYNC, b"\x01b", &[0; 50]].concat();
    assert_eq!(text(&decode(Config::default(), &stream)), "ab");
}

#[test]
fn hardware_packets_read_as_the_architecture_lays_them_out() {
    let packets: [(&[u8], &str); 9] = [
        (&[0x05, 0x21], "counter wrap CPI CYC"),
        (&[0x1d, 0x82], "counter wrap PMU1 PMU7"),
        (&[0x0e, 0x0f, 0x10], "enter SysTick"),
        (&[0x0e, 0x2c, 0x20], "exit IRQ28"),
        (&[0x0e, 0x00, 0x30], "resume Thread"),
        (&[0x15, 0xff], "sample prohibited"),
        (&[0x75, 0x01], "watchpoint 3"),
        (&[0x5e, 0x10, 0x20, 0x95, 0x07], "watchpoint 1 read 0x07 address 0x2010"),
        (&[0x47, 2, 0, 0, 8, 0x8e, 1, 2], "watchpoint 0 write 0x0201 pc 0x08000002"),
    ];
    for (bytes, line) in packets {
        assert_eq!(lines(&decode(Config::default(), &[&SYNC, bytes].concat())), [line]);
    }
}
