use super::*;
use crate::context::default_context;

pub fn timed_event() -> Ref<Event> {
    let pool = Pool {
        context: default_context().share(),
        flags: ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
        counter_flags: 0,
        devices: u32::MAX,
        is_imported: false,
        count: 1,
        packets: Arc::default(),
    };
    Object::new(None, Event::in_pool(&Object::new(None, pool), &Default::default()))
}

pub fn counter_based_event() -> Ref<Event> {
    Object::new(None, Event::counter_based(&Default::default()))
}

pub fn is_signalled(event: &Event) -> bool {
    event.with_packet(|packet| packet.wait(0))
}

#[test]
fn a_reset_loses_the_stamps() {
    let packet = Packet::new();
    packet.stamp_start(&device::roots()[0], 1, 10);
    packet.signal_at(20);
    assert!(packet.has_stamps());
    packet.reset();
    assert!(!packet.has_stamps());
    assert_eq!(packet.stamps(packet.interval()), [CLEARED_STAMP; 2]);
}

#[test]
fn reuse_without_a_reset_pairs_the_new_start_with_the_old_end() {
    let packet = Packet::new();
    packet.signal_at(20);
    packet.stamp_start(&device::roots()[0], 1, 30);
    assert!(packet.wait(0));
    assert_eq!(packet.interval(), Interval { start_ns: 30, end_ns: 20 });
}

#[test]
fn tiles_together_cover_the_launch() {
    let parts = Interval { start_ns: 100, end_ns: 900 }.per_tile(2);
    assert!(parts.map(|part| (part.start_ns, part.end_ns)).eq([(100, 800), (200, 900)]));
}

#[test]
fn a_wait_on_a_counter_based_event_keeps_the_command_it_saw() {
    let event = counter_based_event();
    assert!(is_signalled(&event));
    let first = EventUse::signalling(&event);
    let wait = EventUse::observing(&event);
    let _second = EventUse::signalling(&event);
    first.packet().signal_untimed();
    assert!(wait.packet().wait(0));
    assert!(!is_signalled(&event));
}

#[test]
fn each_run_of_a_list_makes_its_counter_based_event_pending_again() {
    let event = counter_based_event();
    let recorded = EventUse::signalling(&event);
    for _ in 0..2 {
        let mut run = recorded.clone();
        run.begin_run();
        assert!(!is_signalled(&event));
        run.packet().signal_untimed();
        assert!(is_signalled(&event));
    }
}
