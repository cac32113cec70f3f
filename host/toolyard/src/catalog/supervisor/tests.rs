use tempfile::TempDir;
use toolyard_sandbox::Failure;

use super::*;
use crate::{Host, NativeTool, Plugin};

/// A host with the native plugins `one` and `two`. It reads its home again only when it is told to.
struct Fixture {
    host: Host,
    home: Home,
    _folder: TempDir,
}

fn native(name: &str) -> Plugin {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nothing {}
    let run = NativeTool::new("run", "Runs.", |_, Nothing {}| async { Ok::<_, Failure>("done") });
    Plugin::native(name, [run]).unwrap()
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(&folder).unwrap();
        let builder = Host::builder()
            .home(home.clone())
            .plugin(native("one"))
            .plugin(native("two"));
        Self {
            host: builder.watch(false).build().unwrap(),
            home,
            _folder: folder,
        }
    }

    async fn reload(&self) -> Arc<Catalog> {
        self.host.state.catalog.reload().await;
        self.host.state.catalog.once_loaded(|_| true).await
    }

    async fn configure(&self, config: &str) -> Arc<Catalog> {
        std::fs::write(self.home.config_file(), config).unwrap();
        self.reload().await
    }
}

fn is_serving(catalog: &Catalog, name: &str) -> bool {
    catalog
        .servers
        .get(name)
        .is_some_and(|server| server.serving().is_some())
}

fn has_same_runtime(before: &Catalog, after: &Catalog, name: &str) -> bool {
    Arc::ptr_eq(
        before.servers[name].serving().unwrap(),
        after.servers[name].serving().unwrap(),
    )
}

#[tokio::test]
async fn only_the_plugin_whose_terms_have_changed_is_loaded_again() {
    let fixture = Fixture::new();
    let before = fixture.reload().await;
    let after = fixture.configure("[plugins.one]\napprove = 'writes'").await;
    assert!(!has_same_runtime(&before, &after, "one"));
    assert!(has_same_runtime(&before, &after, "two"));
}

#[tokio::test]
async fn a_restart_loads_a_plugin_again_under_the_same_terms() {
    let fixture = Fixture::new();
    let before = fixture.reload().await;
    fixture.host.state.catalog.restart("two".parse().unwrap());
    let after = fixture.reload().await;
    assert!(has_same_runtime(&before, &after, "one"));
    assert!(!has_same_runtime(&before, &after, "two"));
}

#[tokio::test]
async fn a_broken_or_blank_config_leaves_the_previous_one_in_force() {
    let fixture = Fixture::new();
    assert!(!is_serving(
        &*fixture.configure("[plugins.one]\nenabled = false").await,
        "one"
    ));
    for config in ["[plugins.one", " \n"] {
        let catalog = fixture.configure(config).await;
        assert!(!is_serving(&catalog, "one") && is_serving(&catalog, "two"));
        assert!(
            catalog
                .config_problem
                .as_ref()
                .unwrap()
                .contains("the previous config stays in force")
        );
    }
    let catalog = fixture.configure("[plugins.one]\nenabled = true").await;
    assert!(is_serving(&catalog, "one") && catalog.config_problem.is_none());
}

#[tokio::test]
async fn a_switch_takes_effect_while_the_config_is_broken() {
    let fixture = Fixture::new();
    fixture.configure("[plugins.one").await;
    let switches = r#"{"version":1,"servers":{"two":{"disabled":true}}}"#;
    std::fs::write(fixture.home.path().join("switches.json"), switches).unwrap();
    let catalog = fixture.reload().await;
    assert!(is_serving(&catalog, "one") && !is_serving(&catalog, "two"));
}

#[tokio::test]
async fn a_file_that_does_not_load_harms_no_other_plugin_and_goes_with_its_file() {
    let fixture = Fixture::new();
    let before = fixture.reload().await;
    let file = fixture.home.plugins().join("junk.wasm");
    std::fs::write(&file, "not WebAssembly").unwrap();
    let after = fixture.reload().await;
    assert!(after.servers["junk"].problem.is_some() && has_same_runtime(&before, &after, "one"));
    std::fs::remove_file(file).unwrap();
    assert!(!fixture.reload().await.servers.contains_key("junk"));
}
