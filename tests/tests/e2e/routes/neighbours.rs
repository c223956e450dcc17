//! Other libraries that are preloaded.

use super::*;

/// Runs the program with the tool ahead of the tracer, and then behind it.
fn check(api: Api, tool: &Path, program: &Path, loader: &OsStr, launches_seen: usize) {
    let sandbox = Sandbox::new();
    let tracer = &*product().library;
    for order in [[tool, tracer], [tracer, tool]] {
        println!("{} with {order:?}", program.display());
        let mut command = api.command(&sandbox, program);
        command.env("LOADER", loader).env("REAL_LOADER", api.loader_path(&sandbox));
        let run = command.preload(order[0]).preload(order[1]).trace();
        api.assert_exactly_once(&run);
        assert_eq!(run.0.stdout.matches("the tool saw a launch").count(), launches_seen);
    }
}

#[test]
fn a_tool_that_uses_rtld_next_and_the_tracer_both_see_each_call() {
    let tool = client("routes/tool").shared().build();
    for api in APIS {
        check(api, &tool, &api.linked().build(), api.loader.as_ref(), 3);
        check(api, &tool, &api.unlinked().build(), api.loader.as_ref(), 0);
    }
}

#[test]
fn a_tool_that_opens_the_loader_and_the_tracer_both_see_each_call() {
    let tool = client("routes/tool").shared().arg("-DOPENS").build();
    for api in APIS {
        check(api, &tool, &api.linked().build(), api.loader.as_ref(), 3);
    }
    // A tool with the loader's name is what a program gets when it opens the loader.
    check(OPENCL, &tool, &OPENCL.unlinked().build(), tool.as_ref(), 3);
}

#[test]
fn an_allocator_can_call_dlsym_before_it_is_ready() {
    let allocator = client("routes/malloc").shared().build();
    for api in APIS {
        check(api, &allocator, &api.unlinked().build(), api.loader.as_ref(), 0);
    }
}

#[test]
fn a_second_copy_of_the_tracer_records_nothing_twice() {
    let sandbox = Sandbox::new();
    let copy = sandbox.path().join("libtrace.so");
    fs::copy(&product().library, &copy).unwrap();
    for api in APIS {
        for program in [api.linked(), api.unlinked()] {
            let mut command = api.command(&sandbox, program.build());
            api.assert_exactly_once(&command.preload(&copy).trace());
        }
    }
}
