//! Gives each function its role, by its name.

use std::sync::LazyLock;

use regex::RegexSet;
use xputrace_schema::Role;

const PATTERNS: &[(Role, &str)] = &[
    (Role::Poll, "ze(Event|Fence)QueryStatus|clGetEventInfo"),
    (Role::Wait, "ze.*Synchronize|clFinish|clWaitForEvents"),
    (Role::Submit, "ze.*CommandList(Immediate)?Append.*"),
    (Role::Submit, "zeCommandQueueExecuteCommandLists|clEnqueue.*"),
    (Role::Wait, "MFXVideoCORE_SyncOperation|MFXFrameSurface_.*"),
    (Role::Submit, "MFX.*Async(Ex)?"),
    (Role::Compile, "zeModule(Create|DynamicLink)"),
    (Role::Compile, "cl(Build|Compile|Link)Program"),
    (Role::Allocate, "zeMemAlloc.*|ze(PhysicalMem|Image)Create"),
    (Role::Allocate, "clCreate(Buffer|Image|Pipe).*"),
    (Role::Allocate, "clSVMAlloc.*|cl.*MemAllocINTEL"),
    (Role::Free, "zeMemFree(Ext)?|ze(PhysicalMem|Image)Destroy"),
    (Role::Free, "clReleaseMemObject|clSVMFree.*|clMem.*FreeINTEL"),
];

pub fn role_of(function: &str) -> Role {
    static SET: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = PATTERNS.iter().map(|(_, names)| format!("^(?:{names})$"));
        RegexSet::new(patterns).expect("the patterns are valid")
    });
    let first = SET.matches(function).into_iter().next();
    first.map_or(Role::Other, |index| PATTERNS[index].0)
}
