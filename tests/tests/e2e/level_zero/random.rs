//! Random valid programs. `XPUTRACE_TEST_SEEDS` runs more of them than the default.
//!
//! A program has lanes, each a queue with some lists or an immediate list. A lane signals and
//! resets only its own events, and waits only for what an earlier statement is sure to signal.

use fastrand::Rng;
use xputrace::model::Untimed::{NotSampled, Overwritten, WouldInterfere};

use super::script::script;

const LANES: usize = 3;
const LISTS: usize = 2;
const EVENTS: usize = 3;

struct Lane {
    is_immediate: bool,
    is_copy_only: bool,
    is_in_order: bool,
}

struct Program {
    random: Rng,
    /// It may do what leaves work untimed: let commands race for an event, or for a list's events.
    is_reckless: bool,
    lanes: Vec<Lane>,
    text: String,
    /// Events that are signalled once, and so can be waited for from anywhere.
    milestones: Vec<String>,
}

impl Program {
    fn new(seed: u64, is_reckless: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let lanes = Vec::from_iter((0..LANES).map(|_| Lane {
            is_immediate: random.bool(),
            is_copy_only: random.u8(..4) == 0,
            is_in_order: random.bool(),
        }));
        let mut program =
            Self { random, is_reckless, lanes, text: String::new(), milestones: Vec::new() };
        (0..LANES).for_each(|lane| program.set_up(lane));
        (0..3).for_each(|phase| program.phase(phase));
        program
    }

    fn say(&mut self, statement: String) {
        self.text += &(statement + "\n");
    }

    fn pick<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices[self.random.usize(..choices.len())]
    }

    fn set_up(&mut self, index: usize) {
        let Lane { is_immediate, is_copy_only, is_in_order } = self.lanes[index];
        let copy = if is_copy_only { "copy" } else { "" };
        let flags = format!("{copy} {}", if is_in_order { "in-order" } else { "" });
        for event in 0..EVENTS {
            let mut kinds = vec![""];
            kinds.extend((self.is_reckless || !is_copy_only).then_some("stamps"));
            kinds.extend((self.is_reckless || is_copy_only || is_in_order).then_some("ipc"));
            let kind = self.pick(&kinds);
            self.say(format!("event E{index}.{event} {kind}"));
        }
        self.say(format!("{} Q{index} {flags}", if is_immediate { "immediate" } else { "queue" }));
        self.say(format!("list entry{index} {copy}; list exit{index} {copy}"));
        (0..LISTS).for_each(|list| self.say(format!("list L{index}.{list} {flags}")));
    }

    /// Nothing runs until the gate opens, at a random point. All has finished at the end.
    fn phase(&mut self, phase: usize) {
        self.say(format!("event gate{phase}"));
        for lane in 0..LANES {
            for list in (0..LISTS).map(|list| format!("L{lane}.{list}")) {
                if phase == 0 || self.random.bool() {
                    self.say(format!("clear {list}"));
                    (0..self.random.usize(1..5)).for_each(|_| self.command(lane, &list));
                    self.say(format!("close {list}"));
                }
            }
            self.alone(lane, &format!("entry{lane}"), &format!("wait LIST gate{phase}"));
        }
        let opening = self.random.usize(..30);
        for step in 0..30 {
            if step == opening {
                self.say(format!("host-signal gate{phase}"));
            }
            self.step(step >= opening);
        }
        for lane in 0..LANES {
            let done = format!("done{phase}.{lane}");
            self.say(format!("event {done}"));
            self.alone(lane, &format!("exit{lane}"), &format!("barrier LIST signal={done}"));
            self.say(format!("host-wait {done}; sync Q{lane}"));
            let event = self.random.usize(..EVENTS);
            self.say(format!("host-reset E{lane}.{event}"));
        }
    }

    /// Submits one command, by way of `list` if the lane is a queue.
    fn alone(&mut self, lane: usize, list: &str, command: &str) {
        self.say(match self.lanes[lane].is_immediate {
            true => command.replace("LIST", &format!("Q{lane}")),
            false => format!(
                "clear {list}; {}; close {list}; execute Q{lane} {list}",
                command.replace("LIST", list)
            ),
        });
    }

    fn step(&mut self, is_open: bool) {
        let lane = self.random.usize(..LANES);
        let milestone = self.random.choice(&self.milestones).cloned();
        match (self.random.u8(..12), milestone) {
            (0, _) if is_open => self.say(format!("sync Q{lane}")),
            (1, Some(milestone)) if is_open => self.say(format!("poll {milestone}")),
            (2, _) if is_open => self.say("sleep 3".to_owned()),
            (3, earlier) if self.lanes[lane].is_immediate => {
                let name = format!("M{}", self.milestones.len());
                let wait = earlier.map_or(String::new(), |earlier| format!("wait={earlier}"));
                self.say(format!("event {name}; copy Q{lane} signal={name} {wait}"));
                self.milestones.push(name);
            }
            (4, _) if self.is_reckless => {
                let suits = |other: &usize| {
                    self.lanes[*other].is_copy_only == self.lanes[lane].is_copy_only
                };
                let other = (0..LANES).find(suits).unwrap();
                self.say(format!("execute Q{lane} L{other}.0"));
            }
            (5..=9, _) if self.lanes[lane].is_immediate => self.command(lane, &format!("Q{lane}")),
            _ => {
                let lists = Vec::from_iter(
                    (0..self.random.usize(1..3))
                        .map(|_| format!("L{lane}.{}", self.random.usize(..LISTS))),
                );
                self.say(format!("execute Q{lane} {}", lists.join(",")));
            }
        }
    }

    fn command(&mut self, lane: usize, list: &str) {
        let Lane { is_copy_only, is_in_order, .. } = self.lanes[lane];
        let verb = self.pick(
            &["copy", "fill", "barrier", "launch", "launch"][..if is_copy_only { 3 } else { 5 }],
        );
        let event = format!("E{lane}.{}", self.random.usize(..EVENTS));
        let order = if is_in_order || self.is_reckless {
            String::new()
        } else {
            format!("barrier {list};")
        };
        let choice = self.random.u8(..8);
        self.say(match choice {
            0 => format!("{order} reset {list} {event}"),
            1 => format!("{order} signal {list} {event}"),
            2 if !self.is_reckless => format!("{order} {verb} {list} signal={event}; wait {list} {event}; {order} reset {list} {event}"),
            3..=5 => format!("{order} {verb} {list} signal={event}"),
            _ => format!("{verb} {list}"),
        });
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("XPUTRACE_TEST_SEEDS").map_or(12, |seeds| seeds.parse().unwrap())
}

fn run_seeds(is_reckless: bool, overlap: u32) {
    run_seeds_with(is_reckless, overlap, false);
}

fn run_seeds_with(is_reckless: bool, overlap: u32, has_queries: bool) {
    for seed in seeds() {
        println!("seed {seed}");
        let text = Program::new(seed, is_reckless).text;
        let verdict = script(&text)
            .recent()
            .setting("METRICS_PER_KERNEL", has_queries)
            .driver("OVERLAP", overlap)
            .driver("SEED", seed + 1)
            .driver("RESET_KEEPS_STAMPS", seed % 2)
            .run();
        let is_allowed = |reason: &_| is_reckless && matches!(reason, Overwritten | WouldInterfere);
        assert!(verdict.timed > 0 && verdict.pending == 0, "seed {seed}: {verdict:?}");
        assert!(verdict.untimed.iter().all(is_allowed), "seed {seed}: {verdict:?}\n{text}");
    }
}

#[test]
fn orderly_programs_are_timed_in_full() {
    run_seeds(false, 0);
}

#[test]
fn orderly_programs_are_timed_in_full_when_work_overlaps() {
    run_seeds(false, 3);
}

#[test]
fn reckless_programs_never_get_a_wrong_time() {
    run_seeds(true, 0);
}

#[test]
fn reckless_programs_never_get_a_wrong_time_when_work_overlaps() {
    run_seeds(true, 3);
}

#[test]
fn commands_that_were_paused_or_not_sampled_lend_no_other_their_times() {
    for seed in seeds() {
        let (mut program, window) = (Program::new(seed, seed % 3 == 2), 1 + seed % 4);
        let toggle = |line| match program.random.u8(..if seed % 4 == 1 { u8::MAX } else { 16 }) {
            0 => format!("pause; {line}\n"),
            1 | 2 => format!("resume; {line}\n"),
            _ => format!("{line}\n"),
        };
        let text = String::from_iter(program.text.lines().map(toggle));
        println!("seed {seed}");
        let script = script(&text).recent().setting("DEVICE_TIMING", window);
        let script = script.driver("OVERLAP", seed / 2 % 2 * 3).driver("SEED", seed + 1);
        let verdict = script.driver("RESET_KEEPS_STAMPS", seed / 4 % 2).run();
        let is_allowed = |&reason: &_| reason == NotSampled || program.is_reckless;
        assert!(verdict.timed > 0 && verdict.pending == 0, "seed {seed}: {verdict:?}");
        assert!(verdict.untimed.iter().all(is_allowed), "seed {seed}: {verdict:?}\n{text}");
    }
}

#[test]
fn metrics_queries_change_no_output_wait_or_time() {
    run_seeds_with(false, 3, true);
    run_seeds_with(true, 3, true);
}
