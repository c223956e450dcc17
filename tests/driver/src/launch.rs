//! A launch: a kernel's settings as they were at the append, and what the kernel then does.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::ffi::{Object, Ref};
use crate::kernel::Kernel;
use crate::memory::{Bytes, Pointer};
use crate::meter::Counts;
use crate::os;
use crate::program::{Behaviour, MAX_PARAMETERS, Parameter};

/// Every buffer holds `f32` or `u32`.
const ELEMENT: usize = 4;

#[derive(Clone)]
pub enum Groups {
    Direct([u32; 3]),
    /// The entry at an index of an array, read when the launch runs.
    Indirect(Box<(Pointer, usize)>),
}

impl Groups {
    pub fn get(&self) -> [u32; 3] {
        const ENTRY: usize = size_of::<[u32; 3]>();
        match self {
            Self::Direct(groups) => *groups,
            Self::Indirect(place) => {
                let (array, index) = &**place;
                array.open((index + 1) * ENTRY).map_or([0; 3], |array| array.read(index * ENTRY))
            }
        }
    }
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: Ref<Kernel>,
    pub groups: Groups,
    pub group_size: [u32; 3],
    pub global_offset: u32,
    /// Copied, so that the engine stays off the cache lines that the application writes.
    behaviour: Behaviour,
    least_ns: u64,
    arguments: [u64; MAX_PARAMETERS],
    /// Buffers come first among each behaviour's parameters, so these share their indices.
    buffers: Box<[Pointer]>,
}

impl Launch {
    #[inline]
    pub fn new(kernel: &Object<Kernel>, groups: Groups) -> Self {
        let arguments = kernel.arguments();
        Self {
            kernel: kernel.share(),
            groups,
            group_size: kernel.group_size(),
            global_offset: kernel.global_offset.load(Relaxed),
            behaviour: kernel.definition.behaviour,
            least_ns: kernel.definition.least_ns,
            arguments,
            buffers: buffers(kernel, arguments),
        }
    }

    pub fn set_argument(&mut self, index: usize, bits: u64) {
        self.arguments[index] = bits;
        self.buffers = buffers(&self.kernel, self.arguments);
    }

    /// The time that the kernel's definition or its argument asks it to take.
    pub fn least_ns(&self) -> u64 {
        match self.behaviour {
            Behaviour::Busy => self.least_ns.max(self.arguments[0]),
            _ => self.least_ns,
        }
    }

    pub fn counts(&self) -> Counts {
        let items: u64 =
            self.groups.get().into_iter().chain(self.group_size).map(u64::from).product();
        self.kernel.definition.counts.map(|count| count * items)
    }

    /// Does the kernel's work, unless its memory is not there.
    pub fn run(&self) -> Option<()> {
        match self.behaviour {
            Behaviour::Nothing | Behaviour::Busy => Some(()),
            Behaviour::Add => self.for_each_item(|[a, b, sum], at| {
                sum.write(at, a.read::<f32>(at) + b.read::<f32>(at));
            }),
            Behaviour::Scale => {
                let factor = f32::from_bits(self.arguments[1] as u32);
                self.for_each_item(|[x], at| x.write(at, x.read::<f32>(at) * factor))
            }
            Behaviour::Increment => {
                self.for_each_item(|[x], at| x.write(at, x.read::<u32>(at).wrapping_add(1)))
            }
            Behaviour::Hold => {
                while !self.buffers[0].open(ELEMENT)?.is_flag_set() {
                    std::thread::sleep(Duration::from_micros(100));
                }
                Some(())
            }
        }
    }

    /// Calls `body` with the buffers and each work item's byte offset in them.
    fn for_each_item<const N: usize>(&self, body: impl Fn(&[Bytes; N], usize)) -> Option<()> {
        let lengths = self.groups.get().into_iter().chain(self.group_size);
        let bytes = lengths.fold(ELEMENT, |bytes, length| bytes.saturating_mul(length as usize));
        let start = self.global_offset as usize * ELEMENT;
        let end = start.saturating_add(bytes);
        let buffers: Option<Vec<_>> = self.buffers.iter().map(|buffer| buffer.open(end)).collect();
        let buffers = buffers?.try_into().ok()?;
        (start..end).step_by(ELEMENT).for_each(|offset| body(&buffers, offset));
        Some(())
    }
}

#[inline]
fn buffers(kernel: &Kernel, arguments: [u64; MAX_PARAMETERS]) -> Box<[Pointer]> {
    let count =
        kernel.parameters().iter().filter(|&&parameter| parameter == Parameter::Buffer).count();
    if count == 0 {
        return Box::default();
    }
    arguments[..count].iter().map(|&address| Pointer::for_kernel(address as usize)).collect()
}

/// Several launches, of which the device runs as many as a buffer says.
#[derive(Clone)]
pub struct MultipleLaunch {
    pub launches: Vec<Launch>,
    pub count: Pointer,
}

impl MultipleLaunch {
    pub fn chosen(&self) -> &[Launch] {
        let count = self.count.open(size_of::<u32>()).map_or(0, |count| count.read::<u32>(0));
        &self.launches[..self.launches.len().min(count as usize)]
    }
}

/// Sleeps through most of a long wait, to leave the core to the program under test.
pub fn stay_busy_until(end_ns: u64) {
    const OVERSLEEP_NS: u64 = 80_000;
    loop {
        match end_ns.saturating_sub(os::now_ns()) {
            0 => return,
            1..=OVERSLEEP_NS => std::hint::spin_loop(),
            left => std::thread::sleep(Duration::from_nanos(left - OVERSLEEP_NS)),
        }
    }
}
