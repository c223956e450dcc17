//! Notes each build, compile and link of an OpenCL program, once for each of its devices.

use std::ffi::c_void;
use std::sync::Arc;

use opencl_sys::*;
use rustc_hash::FxHashMap;
use xputrace_format::HostTicks;
use xputrace_format::note::{Input, Module, Note};

use super::code::{Built, MAX_ANSWER_BYTES, Sources};
use super::opencl_kernels::{Labels, Traits};
use super::{Facts, Origin, with_session};
use crate::arrays::{c_string, elements};
use crate::calls::Context;
use crate::capture::{read_integer, read_text};
use crate::opencl::{Query, ask, ask_array};
use crate::os::clock;
use crate::recorder::record_note;
use crate::session::Session;
use crate::sync::Lock;
use crate::timing::PATIENCE;
use crate::{Dispatch, Handle};

/// It lasts until its handle is reused.
#[derive(Clone, Default)]
pub(super) struct Program {
    sources: Sources,
    /// The latest good build for each device.
    pub modules: Vec<(Handle, Built)>,
    /// By name, since some libraries make a kernel anew for each launch.
    pub kernels: FxHashMap<Vec<u8>, Arc<Labels>>,
    /// An asynchronous build, whose callback may come after the program has seen it end.
    under_way: Option<Arc<Job>>,
}

/// `sizes` may be null or hold zeros, for texts that end with a zero.
pub unsafe fn created(program: u64, input: Input, count: u32, codes: u64, sizes: *const u64) {
    with_session(|Session { facts, .. }| {
        // SAFETY: the call succeeded, so the driver has read as much.
        let pieces = Vec::from_iter(unsafe {
            let sizes = elements(sizes, count);
            let codes = elements(codes as *const *const u8, count).iter().enumerate();
            codes.map(move |(index, &code)| match sizes.get(index) {
                None | Some(0) if input == Input::Source => c_string(code.cast()),
                size => elements(code, size.copied().unwrap_or(0)),
            })
        });
        let hashes = match input {
            Input::Source => vec![facts.dump.take(input, &pieces)],
            _ => pieces.iter().map(|&piece| facts.dump.take(input, &[piece])).collect(),
        };
        let made = Program { sources: Sources { input, hashes }, ..Program::default() };
        facts.programs.lock().insert(Handle(program as usize), made)
    });
}

/// Notes a build of `program` that has ended without our being told yet.
pub(super) fn catch_up(session: &Session, program: Handle) {
    let job = session.facts.programs.lock().get_mut(&program).and_then(|it| it.under_way.take());
    job.inspect(|job| job.advance(session, program, clock::now(), None));
}

/// A program's array, before the driver has vouched for it.
#[derive(Clone, Copy)]
pub struct Handles(pub u32, pub *const Handle);

impl Handles {
    pub const NONE: Self = Self(0, std::ptr::null());

    fn read(self) -> Vec<Handle> {
        let nth = |index| read_integer((self.1 as u64).checked_add(8 * u64::from(index))?, 8);
        (0..self.0).map_while(nth).map(|handle| Handle(handle as usize)).collect()
    }
}

/// What a build takes besides its program's own source.
#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Headers,
    Linked,
}

type Callback = unsafe extern "C-unwind" fn(Handle, *mut c_void);

/// One call that builds. It outlives the call if the program gave a callback.
struct Job {
    next: &'static Dispatch,
    origin: Origin,
    /// Empty for all of the program's.
    devices: Vec<Handle>,
    options: Vec<u8>,
    role: Others,
    others: Vec<Program>,
    callback: usize,
    user_data: usize,
    progress: Lock<Progress>,
}

#[derive(Default)]
struct Progress {
    has_returned: bool,
    has_ended: bool,
    /// PoCL runs the callback even when it refuses the call, so these wait for the call's status.
    notes: Vec<Module>,
    before: Option<Program>,
}

/// Holds nothing if nothing is being recorded.
pub struct Build(Option<Arc<Job>>);

impl Build {
    pub fn begin(
        context: Context,
        devices: Handles,
        options: *const c_void,
        (role, others): (Others, Handles),
        (callback, user_data): (*mut c_void, *mut c_void),
    ) -> Self {
        Self(with_session(|session| {
            let known = |program| {
                catch_up(session, program);
                let programs = session.facts.programs.lock();
                programs.get(&program).cloned().unwrap_or_default()
            };
            Some(Arc::new(Job {
                next: context.next,
                origin: Origin::of(context),
                devices: devices.read(),
                options: read_text(options as u64).unwrap_or_default(),
                role,
                others: others.read().into_iter().map(known).collect(),
                callback: callback as usize,
                user_data: user_data as usize,
                progress: Lock::default(),
            }))
        }))
    }

    /// `call` takes the callback and its argument. Ours runs the program's.
    pub fn run(&self, callback: u64, user_data: u64, call: impl FnOnce(u64, u64) -> u64) -> u64 {
        match self.0.as_ref().filter(|_| callback != 0) {
            // A driver may call back any number of times, so this reference is never given up.
            Some(job) => {
                call(called_back as Callback as usize as u64, Arc::into_raw(job.clone()) as u64)
            }
            None => call(callback, user_data),
        }
    }

    pub fn returned(self, program: Handle, status: u32, ticks: u64) {
        with_session(|session| {
            let job = self.0?;
            if job.callback != 0 && status == 0 && !job.progress.lock().has_ended {
                let mut programs = session.facts.programs.lock();
                programs.entry(program).or_default().under_way = Some(job.clone());
            }
            job.advance(session, program, job.origin.after(ticks), Some(status as i32));
            Some(())
        });
    }
}

unsafe extern "C-unwind" fn called_back(program: Handle, job: *mut c_void) {
    // SAFETY: `Build::run` gave the driver this pointer, and it stays valid.
    let job = unsafe { &*job.cast::<Job>() };
    with_session(|session| {
        job.advance(session, program, clock::now(), None);
        Some(())
    });
    // SAFETY: the driver would have made this call.
    unsafe {
        std::mem::transmute::<usize, Callback>(job.callback)(program, job.user_data as *mut c_void);
    }
}

impl Job {
    /// The call has returned with `status`, or else the build has ended. They come in either order.
    fn advance(&self, session: &Session, program: Handle, now: HostTicks, status: Option<i32>) {
        let failures = [
            CL_BUILD_PROGRAM_FAILURE,
            CL_COMPILE_PROGRAM_FAILURE,
            CL_LINK_PROGRAM_FAILURE,
            CL_INVALID_BUILD_OPTIONS,
            CL_INVALID_COMPILER_OPTIONS,
            CL_INVALID_LINKER_OPTIONS,
            CL_INVALID_BINARY,
        ];
        let Some(mut progress) = self.progress.lock_within(PATIENCE) else { return };
        let has_failed = status.is_some_and(|status| status != CL_SUCCESS);
        if status.is_some_and(|status| has_failed && !failures.contains(&status)) {
            let before = std::mem::take(&mut *progress).before;
            session.facts.programs.lock().extend(before.map(|before| (program, before)));
            progress.has_ended = true;
            return;
        }
        progress.has_returned |= status.is_some();
        if !progress.has_ended && (status.is_none() || has_failed || self.callback == 0) {
            progress.has_ended = true;
            progress.before = session.facts.programs.lock().get(&program).cloned();
            progress.notes = self.describe(session, program, now, has_failed);
        }
        if progress.has_returned {
            progress.before = None;
            for note in std::mem::take(&mut progress.notes) {
                record_note(&Note::Module(Module { failed: note.failed || has_failed, ..note }));
            }
        }
    }

    /// Asks the driver what came of the build, and makes that the program's current one.
    fn describe(
        &self,
        session: &Session,
        program: Handle,
        end: HostTicks,
        has_failed: bool,
    ) -> Vec<Module> {
        let (next, facts) = (self.next, &session.facts);
        let known = facts.programs.lock().get(&program).cloned();
        let mut known = known.filter(|_| self.role != Others::Linked).unwrap_or_default();
        // A link that fails need not give a program.
        let Some(all) = program.non_null().and_then(|program| devices_of(next, program)) else {
            let mut note = facts.new_module(self.origin, end, &self.options, &[]);
            self.sources(&known, Handle::NULL, &mut note).describe(&mut note);
            return vec![Module { failed: true, ..note }];
        };
        let mut notes = Vec::new();
        let mut binaries = None;
        for (index, &device) in all.iter().enumerate() {
            // PoCL lists a sub-device's parent in its place.
            let is_named = |device: &Handle| self.devices.contains(device);
            if !is_named(&device) && all.iter().any(is_named) {
                continue;
            }
            let traits = Traits::of(session, next, device);
            let log = ask_array(
                MAX_ANSWER_BYTES,
                build_info(next, program, device, CL_PROGRAM_BUILD_LOG),
            );
            let mut note =
                facts.new_module(self.origin, end, &self.options, &log.unwrap_or_default());
            let sources = self.sources(&known, device, &mut note);
            sources.describe(&mut note);
            note.device = Some(traits.id);
            let state = ask(build_info(next, program, device, CL_PROGRAM_BUILD_STATUS));
            note.failed = state.map_or(has_failed, |state: i32| state != CL_BUILD_SUCCESS);
            known.modules.retain(|(built_for, _)| *built_for != device);
            if !note.failed {
                known.modules.push((device, Built { id: note.id, sources }));
                if traits.gives_binaries {
                    let binaries = binaries.get_or_insert_with(|| executables(next, program, &all));
                    note.binary_hash = binary_hash(facts, binaries, index);
                }
            }
            notes.push(note);
        }
        known.kernels.clear();
        known.under_way = None;
        facts.programs.lock().insert(program, known);
        notes
    }

    fn sources(&self, own: &Program, device: Handle, note: &mut Module) -> Sources {
        if self.role == Others::Linked {
            let built = |other: &Program| {
                let for_device = other.modules.iter().find(|(built_for, _)| *built_for == device);
                for_device.or(other.modules.first()).map(|(_, built)| built.clone())
            };
            return Sources::of_link(self.others.iter().map(built), note);
        }
        let mut sources = own.sources.clone();
        sources.hashes.extend(self.others.iter().flat_map(|header| &header.sources.hashes));
        sources
    }
}

fn binary_hash(facts: &Facts, binaries: &Option<Vec<Vec<u8>>>, index: usize) -> Option<String> {
    facts.dump.take_binary(binaries.as_ref()?.get(index)?)
}

fn program_info(next: &Dispatch, program: Handle, query: u32) -> impl Query {
    // SAFETY: the driver has accepted the program, and each caller passes a buffer of the size that
    // it names.
    move |size, value, got| unsafe { next.clGetProgramInfo(program, query, size, value, got) }
}

fn build_info(next: &Dispatch, program: Handle, device: Handle, query: u32) -> impl Query {
    // SAFETY: as in `program_info`, and the device is one of the program's.
    move |size, value, got| unsafe {
        next.clGetProgramBuildInfo(program, device, query, size, value, got)
    }
}

fn devices_of(next: &Dispatch, program: Handle) -> Option<Vec<Handle>> {
    ask_array(MAX_ANSWER_BYTES, program_info(next, program, CL_PROGRAM_DEVICES))
}

/// One for each of `devices`, which are all of the program's.
fn executables(next: &Dispatch, program: Handle, devices: &[Handle]) -> Option<Vec<Vec<u8>>> {
    // Asked for anything less, Intel's GPU driver packs it, and still gives that out after the next
    // compile.
    let is_executable = |&device| {
        ask(build_info(next, program, device, CL_PROGRAM_BINARY_TYPE))
            == Some(CL_PROGRAM_BINARY_TYPE_EXECUTABLE)
    };
    devices.iter().all(is_executable).then_some(())?;
    let sizes =
        ask_array::<u64>(MAX_ANSWER_BYTES, program_info(next, program, CL_PROGRAM_BINARY_SIZES))?;
    let room = |size| (size <= MAX_ANSWER_BYTES).then(|| vec![0_u8; size as usize]);
    let mut binaries = sizes.into_iter().map(room).collect::<Option<Vec<_>>>()?;
    let mut places = Vec::from_iter(binaries.iter_mut().map(|binary| binary.as_mut_ptr()));
    let (query, size) = (program_info(next, program, CL_PROGRAM_BINARIES), size_of_val(&*places));
    (query(size as u64, places.as_mut_ptr().cast(), std::ptr::null_mut()) == 0).then_some(binaries)
}
