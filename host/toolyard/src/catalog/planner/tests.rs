use tempfile::TempDir;

use super::*;
use crate::config::Approval;

/// A home, and the bundled plugin `shop`.
struct Fixture {
    settings: Settings,
    home: Home,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(&folder).unwrap();
        let defaults = "prefix = ''\nlimits = { time = '5s', instances = 2 }";
        let shop = Plugin::new("shop", Vec::new()).unwrap().settings(defaults).unwrap();
        let settings = Settings {
            home: Some(home.clone()),
            folder: Some(home.plugins()),
            plugins: vec![shop],
            ..Settings::default()
        };
        Self {
            settings,
            home,
            _folder: folder,
        }
    }

    /// The plans and warnings for this config, with these files in `plugins/`.
    fn plan(&self, config: &str, files: &[&str]) -> (Vec<Plan>, Vec<String>) {
        let config = Config::parse(config, "the config").unwrap();
        let dropped: Vec<PathBuf> = files.iter().map(|file| self.home.plugins().join(file)).collect();
        let mut planner = Planner {
            settings: &self.settings,
            storage: None,
            config: &config,
            network: &config.network.open(None).unwrap(),
            switches: Some(&Switches::default()),
            restarts: HashMap::new(),
            dropped: &dropped,
            warnings: Vec::new(),
            has_unread_file: false.into(),
        };
        (planner.plan_all(), planner.warnings)
    }

    fn terms_of_notes(&self, config: &str) -> Terms {
        let (mut plans, _) = self.plan(config, &["notes.wasm"]);
        plans.retain(|plan| &*plan.name == "notes");
        plans.remove(0).terms
    }
}

fn names(plans: &[Plan]) -> Vec<&str> {
    plans.iter().map(|plan| &*plan.name).collect()
}

#[test]
fn bundled_plugins_come_first_and_other_files_are_passed_over() {
    let (plans, warnings) = Fixture::new().plan("", &[".notes.wasm", "README.md", "b.WASM", "a.wasm"]);
    assert_eq!(names(&plans), ["shop", "a", "b"]);
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_file_never_takes_the_name_of_another_plugin() {
    for (config, files, complaint) in [
        ("", &["Shop.wasm"][..], "a bundled plugin's name"),
        ("", &["Notes.wasm", "notes.wasm"], "but for letter case"),
        (
            "[plugins.notes]\nsource = 'builtin:shop'",
            &["notes.wasm"],
            "has a `source`",
        ),
    ] {
        let (plans, warnings) = Fixture::new().plan(config, files);
        let skipped = files.last().unwrap();
        assert!(
            plans
                .iter()
                .filter_map(|plan| plan.source.file())
                .all(|file| !file.ends_with(skipped))
        );
        assert!(warnings.len() == 1 && warnings[0].contains(complaint), "{warnings:?}");
    }
}

#[test]
fn settings_for_a_misspelt_plugin_get_a_suggestion() {
    let (plans, warnings) = Fixture::new().plan("[plugins.ntoes]\nsampling = true", &["notes.wasm"]);
    assert!(plans.iter().all(|plan| !plan.terms.config.sampling));
    assert!(
        warnings[0].contains("has no effect yet") && warnings[0].contains("`notes`"),
        "{warnings:?}"
    );
}

#[test]
fn the_config_overrides_a_bundled_plugins_limits_one_by_one() {
    let (plans, _) = Fixture::new().plan("[plugins.shop]\nlimits = { time = '9s' }", &[]);
    assert_eq!(
        plans[0].written["limits"],
        serde_json::json!({ "time": "9s", "instances": 2 })
    );
}

#[test]
fn a_copy_of_a_bundled_plugin_has_its_defaults_and_a_prefix_of_its_own() {
    let (plans, _) = Fixture::new().plan("[plugins.outlet]\nsource = 'builtin:shop'", &[]);
    assert_eq!(names(&plans), ["shop", "outlet"]);
    assert_eq!(plans[0].written["limits"], plans[1].written["limits"]);
    assert_eq!([&plans[0].terms.prefix, &plans[1].terms.prefix], ["", "outlet-"]);
}

#[test]
fn a_plugin_cannot_loosen_the_hosts_approval() {
    let terms = Fixture::new().terms_of_notes("approval = 'person'\n[plugins.notes]\napproval = 'auto'");
    assert!(terms.approval == Approval::Person);
}

#[test]
fn every_change_of_a_right_changes_the_terms() {
    let fixture = Fixture::new();
    let plain = fixture.terms_of_notes("");
    for setting in [
        "net = ['api.example.com']",
        "dirs = [{ host = '/srv/notes' }]",
        "sql = true",
        "sampling = true",
        "enabled = false",
        "approve = 'writes'",
        "read_only = ['*']",
        "tools = { deny = ['notes-add'] }",
        "limits = { time = '1s' }",
        "config = { colour = 'red' }",
    ] {
        assert!(
            fixture.terms_of_notes(&format!("[plugins.notes]\n{setting}")) != plain,
            "{setting}"
        );
    }
    for setting in ["approve = 'writes'", "approval = 'person'"] {
        assert!(fixture.terms_of_notes(setting) != plain, "{setting}");
    }
    assert!(fixture.terms_of_notes("[plugins.shop]\nsampling = true") == plain);
}

#[test]
fn a_secrets_value_is_trimmed_and_is_part_of_the_terms() {
    let fixture = Fixture::new();
    let config = "[plugins.notes]\nnet = ['example.com']\nsecrets.token = { file = 'token', to = ['example.com'] }";
    assert!(fixture.terms_of_notes(config).secrets["token"].is_err());
    std::fs::write(fixture.home.path().join("token"), "\u{feff}first\r\n").unwrap();
    let first = fixture.terms_of_notes(config);
    assert_eq!(first.secrets["token"].as_deref(), Ok("first"));
    std::fs::write(fixture.home.path().join("token"), "second").unwrap();
    assert!(fixture.terms_of_notes(config) != first);
}
