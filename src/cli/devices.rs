//! What `longshape devices` prints.

use longshape::engine::{Engine, adapters};

use super::grid::grid;

pub fn describe() -> String {
    let adapters = adapters();
    let rows = adapters.iter().map(|adapter| {
        let kind = if adapter.discrete {
            "discrete"
        } else if adapter.hardware {
            "integrated"
        } else {
            "software"
        };
        vec![adapter.name.clone(), kind.into(), adapter.api.clone(), adapter.driver.clone()]
    });
    let chosen = adapters
        .iter()
        .find(|adapter| adapter.discrete)
        .map_or("the CPU, since there is no discrete GPU", |adapter| &adapter.name);
    let table = if adapters.is_empty() {
        "No GPU adapter was found.\n".into()
    } else {
        grid(&["Adapter", "Kind", "API", "Driver"], rows)
    };
    format!(
        "{}, {} threads\n{table}\nFor a large study, --device auto uses {chosen}.\n",
        Engine::cpu().name(),
        rayon::current_num_threads()
    )
}
