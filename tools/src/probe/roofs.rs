//! Measures what an OpenCL device can do at best: bytes read from its memory, and multiply-adds.
//!
//! Which vector width and order of reads suit a device is not known beforehand, so each variant is
//! tried briefly, and the best are then run for longer.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::{from_mut, null, null_mut};

use anyhow::{Result, ensure};
use opencl_sys::cl_function_types::*;
use opencl_sys::*;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::opencl::{self, Context, Device};
use super::symbols::call;

const WIDTHS: [usize; 5] = [1, 2, 4, 8, 16];
const READS_PER_ITEM: usize = 16;
/// Over all of a work item's lanes.
const MADS_PER_ITEM: usize = 2048;
const MAX_GROUP_SIZE: usize = 256;
/// Far more than any cache. A GPU needs more to hide the start of a launch.
const CPU_BYTES: u64 = 512 << 20;
const GPU_BYTES: u64 = 2 << 30;
/// A compute launch grows until it takes this long.
const LAUNCH_NANOS: f64 = 20e6;
const FINALISTS: usize = 2;
const FINAL_RUNS: usize = 9;

/// The stores keep the compiler from dropping the work, and never happen.
const KERNELS: &str = r"
#define ELEMENTS(T, S) (sizeof(T) / sizeof(S))
#define KEEP(T, S, value, out) \
    union { T whole; S lanes[ELEMENTS(T, S)]; } kept = {value}; \
    S total = 0; \
    for (int lane = 0; lane < ELEMENTS(T, S); lane++) total += kept.lanes[lane]; \
    if (total == (S)-12345) out[0] = 1;
#define TWICE(step) step step
#define TIMES_16(step) TWICE(TWICE(TWICE(TWICE(step))))
#define READ(name, T, first, stride) kernel void name(global float *out, global const T *in) { \
    uint at = first; \
    T sum = 0; \
    TIMES_16(sum += in[at]; at += stride;) \
    KEEP(T, float, sum, out) }
#define MAD(name, T, S, rounds) kernel void name(global float *out, global const T *seed) { \
    T p = seed[0], q = p + (S)get_local_id(0); \
    for (int round = 0; round < rounds; round++) { TIMES_16(p = mad(p, q, q); q = mad(q, p, p);) } \
    KEEP(T, S, q, out) }
// Some devices compress memory that is all the same.
kernel void scatter(global uint *out) {
    uint noise = (uint)get_global_id(0) * 2654435761u;
    out[get_global_id(0)] = 0x3f803f80u ^ ((noise ^ noise >> 15) & 0x007f03ffu);
}
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    Half,
    Single,
    Double,
}

impl Precision {
    pub const ALL: [Self; 3] = [Self::Half, Self::Single, Self::Double];

    pub fn name(self) -> &'static str {
        ["half", "single", "double"][self as usize]
    }

    fn scalar(self) -> &'static str {
        ["half", "float", "double"][self as usize]
    }

    fn extension(self) -> Option<&'static str> {
        [Some("cl_khr_fp16"), None, Some("cl_khr_fp64")][self as usize]
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Roofs {
    pub bytes_per_second: f64,
    /// A multiply-add is two.
    pub operations_per_second: BTreeMap<Precision, f64>,
    /// Compute units times their highest frequency.
    pub cycles_per_second: f64,
    /// How far the middle run fell short of the best, as a share, for the least steady roof.
    pub spread: f64,
}

#[derive(Clone, Copy)]
struct Launch {
    kernel: cl_kernel,
    items: usize,
    /// Bytes or operations.
    work_per_item: usize,
}

struct Bench {
    device: Device,
    queue: cl_command_queue,
}

fn vector(scalar: &str, width: usize) -> String {
    if width == 1 { scalar.to_owned() } else { format!("{scalar}{width}") }
}

fn source(precisions: &[Precision]) -> Result<CString> {
    let extensions = precisions.iter().filter_map(|precision| precision.extension());
    let mut lines =
        Vec::from_iter(extensions.map(|name| format!("#pragma OPENCL EXTENSION {name} : enable")));
    lines.push(KERNELS.to_owned());
    for width in WIDTHS {
        let floats = vector("float", width);
        let block = format!("get_group_id(0) * get_local_size(0) * {READS_PER_ITEM}");
        lines.extend([
            format!("READ(near{width}, {floats}, {block} + get_local_id(0), get_local_size(0))"),
            format!("READ(far{width}, {floats}, get_global_id(0), get_global_size(0))"),
        ]);
        lines.extend(precisions.iter().map(|precision| {
            let (scalar, rounds) = (precision.scalar(), MADS_PER_ITEM / width / 32);
            format!("MAD(mad_{scalar}{width}, {}, {scalar}, {rounds})", vector(scalar, width))
        }));
    }
    Ok(CString::new(lines.join("\n"))?)
}

pub(super) fn measure(index: usize) -> Result<Roofs> {
    let device = Device::at(index)?;
    let extensions = device.text(CL_DEVICE_EXTENSIONS)?;
    let has = |name| extensions.split(' ').any(|listed| listed == name);
    let precisions = Precision::ALL.into_iter().filter(|it| it.extension().is_none_or(has));
    let precisions = Vec::from_iter(precisions);
    let wanted = if device.kind()? == Kind::Cpu { CPU_BYTES } else { GPU_BYTES };
    let room = device.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?;
    let room = room.min(device.number(CL_DEVICE_GLOBAL_MEM_SIZE)? / 8);
    let bytes = 1_usize << wanted.min(room).max(1 << 20).ilog2();

    let context = Context::new(device)?;
    let bench = Bench { device, queue: context.queue(CL_QUEUE_PROFILING_ENABLE)? };
    let (program, out, data) =
        (context.build(&source(&precisions)?)?, context.buffer(4)?, context.buffer(bytes)?);
    let prepare = |name: String, buffers: &[cl_mem], items, work_per_item| {
        // SAFETY: nothing is ever released.
        let kernel = unsafe { opencl::kernel(program, &CString::new(name)?, buffers) }?;
        anyhow::Ok(Launch { kernel, items, work_per_item })
    };
    bench.time(prepare("scatter".into(), &[data], bytes / 4, 0)?)?;

    let mut reads = Vec::new();
    for (order, width) in ["near", "far"].into_iter().flat_map(|it| WIDTHS.map(|width| (it, width)))
    {
        let per_item = READS_PER_ITEM * width * size_of::<f32>();
        reads.push(prepare(format!("{order}{width}"), &[out, data], bytes / per_item, per_item)?);
    }
    let (bytes_per_second, mut spread) = bench.best(&reads)?;

    let units = device.number(CL_DEVICE_MAX_COMPUTE_UNITS)? as usize;
    let mut operations_per_second = BTreeMap::new();
    for precision in precisions {
        let launches = WIDTHS.iter().map(|width| {
            let name = format!("mad_{}{width}", precision.scalar());
            bench.grown(prepare(name, &[out, data], units * MAX_GROUP_SIZE * 4, 2 * MADS_PER_ITEM)?)
        });
        let (rate, its_spread) = bench.best(&launches.collect::<Result<Vec<_>>>()?)?;
        operations_per_second.insert(precision, rate);
        spread = spread.max(its_spread);
    }
    let hertz = device.number(CL_DEVICE_MAX_CLOCK_FREQUENCY)? as f64 * 1e6;
    Ok(Roofs {
        bytes_per_second,
        operations_per_second,
        cycles_per_second: units as f64 * hertz,
        spread,
    })
}

impl Bench {
    /// In nanoseconds.
    fn time(&self, Launch { kernel, items, .. }: Launch) -> Result<f64> {
        let (mut event, mut limit) = (null_mut(), 0_usize);
        // SAFETY: the types are the functions' own, and the kernel stays within its buffers.
        let [start, end] = unsafe {
            call!(clGetKernelWorkGroupInfo: clGetKernelWorkGroupInfo_t, kernel, self.device.0,
                CL_KERNEL_WORK_GROUP_SIZE, size_of_val(&limit), from_mut(&mut limit).cast(), null_mut());
            let group = 1 << limit.clamp(1, MAX_GROUP_SIZE).ilog2();
            call!(clEnqueueNDRangeKernel: clEnqueueNDRangeKernel_t,
                self.queue, kernel, 1, null(), &items, &group, 0, null(), &mut event);
            call!(clFinish: clFinish_t, self.queue);
            opencl::stamps(event)?
        };
        ensure!(end > start, "the driver gives its kernels no duration");
        Ok((end - start) as f64)
    }

    /// Makes it long enough to time, on a fast device too.
    fn grown(&self, mut launch: Launch) -> Result<Launch> {
        // Another process can only make a run seem longer.
        while self.time(launch)?.min(self.time(launch)?) < LAUNCH_NANOS && launch.items < 1 << 30 {
            launch.items *= 2;
        }
        Ok(launch)
    }

    /// Work a second, fastest first.
    fn rates(&self, launch: Launch, runs: usize) -> Result<Vec<f64>> {
        let work = launch.items as f64 * launch.work_per_item as f64;
        let rates = (0..runs).map(|_| Ok(work * 1e9 / self.time(launch)?));
        let mut rates = rates.collect::<Result<Vec<_>>>()?;
        rates.sort_by(|a, b| b.total_cmp(a));
        Ok(rates)
    }

    /// The best variant's middle rate, and its spread.
    fn best(&self, variants: &[Launch]) -> Result<(f64, f64)> {
        let tried = variants.iter().map(|&launch| Ok((self.rates(launch, 2)?[0], launch)));
        let mut tried = tried.collect::<Result<Vec<_>>>()?;
        tried.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut best = (0.0, 0.0);
        for &(_, launch) in &tried[..FINALISTS] {
            let rates = self.rates(launch, FINAL_RUNS)?;
            let middle = rates[FINAL_RUNS / 2];
            if middle > best.0 {
                best = (middle, 1.0 - middle / rates[0]);
            }
        }
        Ok(best)
    }
}
