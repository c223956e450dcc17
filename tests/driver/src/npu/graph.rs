//! The graph extension's functions for making and describing graphs.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ze_sys::npu::*;
use ze_sys::*;

use super::loader::unwrapped;
use super::model::{self, Argument, Model};
use super::{openvino, settings};
use crate::context::Context;
use crate::device::{Device, MEMORY_BYTES};
use crate::ffi::*;
use crate::launch::stay_busy_until;
use crate::{lock, os};

const INVALID: ze_result_t = ZE_RESULT_ERROR_INVALID_ARGUMENT;
const COMPILER_VERSION: [u16; 2] = [7, 4];
const COMPILER_OPTIONS: &str = "PERF_COUNT LOG_LEVEL NPU_PLATFORM PERFORMANCE_HINT NPU_BATCH_MODE";

static LIVE_GRAPHS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// Of the thread's last creation, whichever graph is asked.
    static LAST_LOG: RefCell<String> = const { RefCell::new(String::new()) };
}

pub struct Graph {
    pub model: Model,
    /// The address given for each argument, or zero.
    pub values: Mutex<Vec<usize>>,
    blob: Vec<u8>,
    origin: u32,
}

impl Kind for Graph {
    type Opaque = c_void;
    const NAME: &str = "NPU graph";
}

/// A build log, or the answer to a query of supported layers.
pub struct Text(String);

impl Kind for Text {
    type Opaque = c_void;
    const NAME: &str = "NPU text";
}

fn input(desc: &GraphDesc) -> Status<Vec<u8>> {
    require(desc.input_size > 0, ZE_RESULT_ERROR_INVALID_SIZE)?;
    // SAFETY: a field of this call's descriptor.
    Ok(unsafe { In::field(desc.input) }.slice(desc.input_size)?.to_vec())
}

fn source_text(input: &[u8]) -> String {
    openvino::model_text(input).unwrap_or_else(|| String::from_utf8_lossy(input).into_owned())
}

/// The cache's key leaves out the flags, so a profiled blob that reaches it spoils later runs.
fn compile(desc: &GraphDesc, flags: u32, log: &mut String) -> Status<(Vec<u8>, u32)> {
    let input = input(desc)?;
    // SAFETY: a field of this call's descriptor.
    let options = unsafe { In::field(desc.build_flags) };
    let options = options.text().unwrap_or_default().to_string_lossy();
    let mut key = DefaultHasher::new();
    (&input, &options).hash(&mut key);
    let cache = settings().cache.as_ref().filter(|_| flags & CREATE_WITHOUT_CACHE == 0);
    let cached = cache.map(|folder| folder.join(format!("{:016x}", key.finish())));
    if let Some(blob) = cached.as_ref().and_then(|path| fs::read(path).ok()) {
        *log += "ZE DynamicCaching cache_status_t: cache_status_t::found\n";
        return Ok((blob, GRAPH_FROM_CACHE));
    }
    let text = source_text(&input);
    let model = Model::parse(&text).inspect_err(|error| *log += error).map_err(|_| INVALID)?;
    stay_busy_until(os::now_ns().saturating_add(model.build_ns));
    let is_profiled = flags & CREATE_WITH_PROFILING != 0 || options.contains("PERF_COUNT=\"YES\"");
    let blob = model::blob_of(&text, is_profiled);
    if cached.is_some_and(|path| fs::write(path, &blob).is_ok()) {
        *log += "ZE DynamicCaching cache_status_t: cache_status_t::stored\n";
    }
    Ok((blob, GRAPH_COMPILED))
}

fn create(
    context: Handle<Context>,
    device: Handle<Device>,
    (desc, flags): (&GraphDesc, u32),
    graph: Out<Handle<Graph>>,
) -> Status {
    let context = unwrapped(context);
    unwrapped(device).get()?;
    LAST_LOG.with_borrow_mut(|log| {
        log.clear();
        graph.set_with(|| {
            let (blob, origin) = match desc.format {
                FORMAT_BLOB => (input(desc)?, GRAPH_PRECOMPILED),
                FORMAT_MODEL => compile(desc, flags, log)?,
                _ => return Err(INVALID),
            };
            let Some(model) = Model::of_blob(&blob) else {
                *log += "this is no blob of the software NPU\n";
                return Err(ZE_RESULT_ERROR_INVALID_NATIVE_BINARY);
            };
            let has_room = LIVE_GRAPHS.load(Relaxed) < settings().max_graphs;
            require(has_room, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)?;
            LIVE_GRAPHS.fetch_add(1, Relaxed);
            let values = Mutex::new(vec![0; model.arguments.len()]);
            Ok(Handle::create(context.get()?, Graph { model, values, blob, origin }))
        })
    })
}

fn query_layers(context: Handle<Context>, desc: &GraphDesc, query: Out<Handle<Text>>) -> Status {
    let model = Model::parse(&source_text(&input(desc)?)).map_err(|_| INVALID)?;
    let names = model.steps.iter().map(|step| format!("<{}>", step.name)).collect();
    query.set_with(|| Ok(Handle::create(unwrapped(context).get()?, Text(names))))
}

pub fn give_text(text: &str, size: &Out<u32>, out: &Out<c_char>) -> Status {
    out.list(size, &Vec::from_iter(text.bytes().chain([0]).map(|byte| byte as c_char)))
}

impl Graph {
    fn argument(&self, index: u32) -> Status<&Argument> {
        self.model.arguments.get(index as usize).ok_or(INVALID)
    }

    fn set_value(&self, index: u32, value: Address) -> Status {
        *lock(&self.values).get_mut(index as usize).ok_or(INVALID)? = value.get()?;
        Ok(())
    }

    fn argument_properties(&self, index: u32) -> Status<ArgumentProperties3> {
        let argument = self.argument(index)?;
        let first = ArgumentProperties {
            name: c_array(&argument.name),
            direction: argument.direction,
            dimensions: std::array::from_fn(|axis| *argument.shape.get(axis).unwrap_or(&1)),
            model_precision: argument.precision,
            device_precision: argument.precision,
            ..Default::default()
        };
        Ok(ArgumentProperties3 {
            second: ArgumentProperties2 { first, reverse_scale: 1.0, zero_point: 0 },
            rank: argument.shape.len() as u32,
            friendly_name: c_array(&argument.node),
            tensor_names: std::array::from_fn(|at| {
                c_array(argument.tensors.get(at).map_or("", |name| name))
            }),
            tensor_name_count: argument.tensors.len() as u32,
        })
    }
}

fn device_properties(device: Handle<Device>) -> Status<DeviceProperties> {
    unwrapped(device).get()?;
    Ok(DeviceProperties {
        extension_version: version(settings().graph_minor),
        compiler_version: COMPILER_VERSION,
        formats: FORMAT_MODEL,
        newest_opset: 11,
        ..Default::default()
    })
}

/// The graph properties of the first two versions.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ShortProperties(Head, u32, u32);

entry_points!(
    fn zeGraphCreate(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<GraphDesc>,
        graph: Out<Handle<Graph>>,
    ) -> Status {
        create(context, device, (desc.get()?, 0), graph)
    }

    fn zeGraphCreate2(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<GraphDesc2>,
        graph: Out<Handle<Graph>>,
    ) -> Status {
        create(context, device, (&desc.get()?.first, desc.get()?.flags), graph)
    }

    fn zeGraphCreate3(
        context: Handle<Context>,
        device: Handle<Device>,
        desc: In<GraphDesc2>,
        graph: Out<Handle<Graph>>,
        log: Out<Handle<Text>>,
    ) -> Status {
        let result = create(context, device, (&desc.get()?.first, desc.get()?.flags), graph);
        if !log.is_null() {
            log.set(Handle::create(
                unwrapped(context).get()?,
                Text(LAST_LOG.with_borrow(String::clone)),
            ))?;
        }
        result
    }

    fn zeGraphDestroy(graph: Handle<Graph>) -> Status {
        graph.destroy().map(|_| _ = LIVE_GRAPHS.fetch_sub(1, Relaxed))
    }

    fn zeGraphGetProperties(graph: Handle<Graph>, out: Out<ShortProperties>) -> Status {
        let ShortProperties(head, _, padding) = out.get()?;
        out.set(ShortProperties(head, graph.get()?.model.arguments.len() as u32, padding))
    }

    fn zeGraphGetProperties2(graph: Handle<Graph>, out: Out<ShortProperties>) -> Status {
        let arguments = graph.get()?.model.arguments.len() as u32;
        out.describe(ShortProperties(Head::default(), arguments, STAGE_INITIALIZE))
    }

    fn zeGraphGetProperties3(graph: Handle<Graph>, out: Out<GraphProperties>) -> Status {
        let graph = graph.get()?;
        let says_profiled = graph.model.is_profiled && settings().graph_minor >= 16;
        out.describe(GraphProperties {
            arguments: graph.model.arguments.len() as u32,
            stage: STAGE_INITIALIZE,
            flags: graph.origin | if says_profiled { GRAPH_PROFILED } else { 0 },
            ..Default::default()
        })
    }

    fn zeGraphGetArgumentProperties(
        graph: Handle<Graph>,
        index: u32,
        out: Out<ArgumentProperties>,
    ) -> Status {
        out.describe(graph.get()?.argument_properties(index)?.second.first)
    }

    fn zeGraphGetArgumentProperties2(
        graph: Handle<Graph>,
        index: u32,
        out: Out<ArgumentProperties2>,
    ) -> Status {
        out.describe(graph.get()?.argument_properties(index)?.second)
    }

    fn zeGraphGetArgumentProperties3(
        graph: Handle<Graph>,
        index: u32,
        out: Out<ArgumentProperties3>,
    ) -> Status {
        out.describe(graph.get()?.argument_properties(index)?)
    }

    fn zeGraphGetArgumentMetadata(
        graph: Handle<Graph>,
        index: u32,
        out: Out<ArgumentMetadata>,
    ) -> Status {
        let all = graph.get()?.argument_properties(index)?;
        let shape = &graph.get()?.argument(index)?.shape;
        out.describe(ArgumentMetadata {
            direction: all.second.first.direction,
            friendly_name: all.friendly_name,
            shape: std::array::from_fn(|axis| shape.get(axis).map_or(0, |&length| length.into())),
            rank: all.rank,
            tensor_names: all.tensor_names,
            tensor_name_count: all.tensor_name_count,
            input_name: all.second.first.name,
            ..Default::default()
        })
    }

    fn zeGraphSetArgumentValue(graph: Handle<Graph>, index: u32, value: Address) -> Status {
        graph.get()?.set_value(index, value)
    }

    fn zeGraphSetArgumentValue2(
        graph: Handle<Graph>,
        index: u32,
        value: In<TensorValue>,
    ) -> Status {
        require(value.get()?.head.stype == stype::TENSOR, INVALID)?;
        graph.get()?.set_value(index, Address(value.get()?.tensor as usize))
    }

    fn zeGraphGetNativeBinary(graph: Handle<Graph>, size: Out<usize>, blob: Out<u8>) -> Status {
        blob.list(&size, &graph.get()?.blob)
    }

    fn zeGraphGetNativeBinary2(
        graph: Handle<Graph>,
        size: Out<usize>,
        blob: Out<*const u8>,
    ) -> Status {
        size.set(graph.get()?.blob.len())?;
        blob.set(graph.get()?.blob.as_ptr())
    }

    fn zeDeviceGetGraphProperties(device: Handle<Device>, out: Out<DeviceProperties>) -> Status {
        out.describe(device_properties(device)?)
    }

    fn zeDeviceGetGraphProperties2(device: Handle<Device>, out: Out<DeviceProperties2>) -> Status {
        let first = device_properties(device)?;
        out.describe(DeviceProperties2 {
            first,
            elf_version: [1, 0, 0],
            runtime_version: [1, 0, 0],
        })
    }

    fn zeGraphQueryNetworkCreate(
        context: Handle<Context>,
        _device: Handle<Device>,
        desc: In<GraphDesc>,
        query: Out<Handle<Text>>,
    ) -> Status {
        query_layers(context, desc.get()?, query)
    }

    fn zeGraphQueryNetworkCreate2(
        context: Handle<Context>,
        _device: Handle<Device>,
        desc: In<GraphDesc2>,
        query: Out<Handle<Text>>,
    ) -> Status {
        query_layers(context, &desc.get()?.first, query)
    }

    fn zeGraphQueryNetworkDestroy(query: Handle<Text>) -> Status {
        query.destroy().map(drop)
    }

    fn zeGraphQueryNetworkGetSupportedLayers(
        query: Handle<Text>,
        size: Out<usize>,
        names: Out<c_char>,
    ) -> Status {
        names.text(&size, &query.get()?.0)
    }

    fn zeGraphBuildLogGetString(
        _graph: Handle<Graph>,
        size: Out<u32>,
        text: Out<c_char>,
    ) -> Status {
        LAST_LOG.with_borrow(|log| give_text(log, &size, &text))
    }

    fn zeGraphBuildLogGetString2(log: Handle<Text>, size: Out<u32>, text: Out<c_char>) -> Status {
        give_text(&log.get()?.0, &size, &text)
    }

    fn zeGraphBuildLogDestroy(log: Handle<Text>) -> Status {
        log.destroy().map(drop)
    }

    fn zeGraphQueryContextMemory(
        context: Handle<Context>,
        _kind: u32,
        out: Out<MemoryUse>,
    ) -> Status {
        unwrapped(context).get()?;
        out.set(MemoryUse { total: MEMORY_BYTES, allocated: 0 })
    }

    fn zeGraphInitialize(graph: Handle<Graph>) -> Status {
        graph.get().map(drop)
    }

    fn zeGraphEvict(graph: Handle<Graph>) -> Status {
        graph.get().map(drop)
    }

    fn zeGraphCompilerGetSupportedOptions(
        device: Handle<Device>,
        _kind: u32,
        size: Out<usize>,
        options: Out<c_char>,
    ) -> Status {
        unwrapped(device).get()?;
        options.text(&size, COMPILER_OPTIONS)
    }

    fn zeGraphCompilerIsOptionSupported(
        device: Handle<Device>,
        _kind: u32,
        option: In<c_char>,
        _value: In<c_char>,
    ) -> Status {
        unwrapped(device).get()?;
        let option = option.text()?.to_string_lossy();
        require(
            COMPILER_OPTIONS.split(' ').any(|known| known == option),
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE,
        )
    }
);
