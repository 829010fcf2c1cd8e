//! What the program costs when it has nothing to do.

use crate::{
    print_figure, print_memory,
    world::{PROGRAM, World},
};

pub async fn measure() {
    let mib = std::fs::metadata(PROGRAM).unwrap().len() as f64 / 1024.0 / 1024.0;
    print_figure("The program, with the sandbox", format!("{mib:.1} MiB"));
    let world = World::simulated().await;
    world.boatswain(&["install", "--no-deployment", "--components=all"]).await.ok();
    let controller = world.direct_controller(&["--components=all"]);
    controller.logs("leading", 1).await;
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    assert!(controller.get(&world, "/readyz").await.contains("200 OK"));
    print_memory("Resident memory, every component, idle for a minute", &controller);
    print_figure(
        "  of which not the program's file",
        format!("{:.1} MiB", controller.status_mib("RssAnon:")),
    );
}
