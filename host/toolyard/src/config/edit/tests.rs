use rand::prelude::*;
use serde_json::{Map, Value, json};

use super::super::comments::comments;
use super::super::{Grant, PluginEdit, SecretBinding};
use super::*;
use crate::globs::Globs;
use crate::scope::ToolFilter;

/// The ways to write one plugin. `@` is its name, `~` a place for a comment, and `DIR` a folder.
const SPELLINGS: [&str; 5] = [
    "~\n[plugins.@] ~\n~\nsource = 'a.wasm' ~\nnet = [ ~\n  'a.example', ~\n  ~\n  'b.example' ~\n] ~\n~\ntools = { deny = ['x'] } ~\n\
     dirs = [ ~\n  { host = 'DIR', guest = '/a' }, ~\n  { host = 'DIR', guest = '/b' }, ~\n]\n~\n\
     secrets.token = { env = 'T', header = 'X-Key', to = ['a.example'] } ~\n",
    "[plugins.@]\nsql = true ~\n~\n[plugins.@.tools] ~\n~\ndeny = [ ~\n 'x', ~\n] ~\n~\n[[plugins.@.dirs]] ~\n~\nhost = 'DIR' ~\n\
     guest = '/a' ~\n~\n[plugins.@.secrets.token] ~\n~\nenv = 'T' ~\n~\nto = [ ~\n'a.example'] ~\n",
    "~\n[plugins.@.config] ~\n~\ntext = \'\'\'\n# no comment\n\'\'\' ~\n~\n[plugins.@.config.inner] ~\nn = 1 ~\n~\n\n~\n",
    "[plugins.@]\n~\nconfig.a = 1 ~\n~\nconfig.b = '#' ~\n~\ntools.deny = ['x'] ~\nenabled = false ~\n",
    "[plugins.@]\n~\nconfig = { a = 1 } ~\nsampling = true ~\n",
];
const INLINE: &str = "[plugins] ~\n~\ninline = { net = ['a.example'], config = { a = 1 } } ~\n";
const NAMES: [&str; 4] = ["one", "two", "inline", "absent"];

fn random_file(rng: &mut StdRng, folder: &str) -> String {
    let mut text = format!("~\napprove = 'writes' ~\n{INLINE}");
    for name in &NAMES[..2] {
        text += &SPELLINGS.choose(rng).unwrap().replace('@', name);
    }
    let mut commented = String::new();
    for (number, piece) in text.split('~').enumerate() {
        commented += &piece.replace("DIR", folder);
        if rng.random_bool(0.6) {
            commented += &format!("# note {}", number % 40);
        }
    }
    commented.replace('\n', ["\n", "\r\n"].choose(rng).unwrap())
}

/// Makes one edit, and returns the plugin's keys that it may change.
fn random_edit(
    rng: &mut StdRng,
    file: &ConfigFile,
    name: &PluginName,
    folder: &str,
) -> (&'static [&'static str], Result<(), Error>) {
    let dir = Grant::Dir {
        host: folder.into(),
        guest: Some("/a".into()),
        write: true,
    };
    let net = Grant::Net("a.example".parse().unwrap());
    let binding = SecretBinding {
        header: Some(["", "X-Other"].choose(rng).unwrap().to_string()),
        to: vec!["c.example".parse().unwrap()],
        ..SecretBinding::default()
    };
    let deny = Globs::new(["y"].into_iter().take(rng.random_range(0..2))).unwrap();
    let settings = |edit: PluginEdit| file.edit_settings(name, &edit);
    let nothing = PluginEdit::default();
    match rng.random_range(0..12) {
        0 => (&["dirs"], file.grant(name, &dir)),
        1 => (&["dirs"], file.revoke(name, &dir)),
        2 => (&["net"], file.grant(name, &Grant::Net("c.example".parse().unwrap()))),
        3 => (&["net"], file.revoke(name, &net)),
        4 => (&["sql"], file.grant(name, &Grant::SharedSql("other".parse().unwrap()))),
        5 => (&["secrets"], file.set_secret(name, "token", "value", &binding)),
        6 => (&["secrets"], file.remove_secret(name, "token")),
        7 => (
            &["tools"],
            settings(PluginEdit {
                tools: Some(ToolFilter { allow: None, deny }),
                ..nothing
            }),
        ),
        8 => (
            &["source"],
            settings(PluginEdit {
                source: Some(["", "b.wasm"].choose(rng).unwrap().to_string()),
                ..nothing
            }),
        ),
        9 => (
            &["source", "digest"],
            file.pin(name, "c.wasm", &format!("sha256:{:064}", 0)),
        ),
        10 => (&["*"], file.unconfigure(name)),
        _ => {
            let config = format!(
                "# first\nadded{} = 1\n{}\n# last\n",
                rng.random::<u32>(),
                file.settings_of(name).unwrap().config
            );
            let saved = settings(PluginEdit {
                config: Some(config),
                ..nothing
            });
            let shown = file.settings_of(name).unwrap().config;
            assert!(
                shown.starts_with("# first") && shown.contains("# last"),
                "{saved:?} {shown}"
            );
            (&["config"], saved)
        }
    }
}

/// All of the settings but these keys of one plugin.
fn others(text: &str, name: &str, keys: &[&str]) -> Map<String, Value> {
    let mut written = Config::parse(text, "").unwrap().written;
    let plugins = written["plugins"].as_object_mut().unwrap();
    if let Some(Value::Object(plugin)) = plugins.get_mut(name) {
        let is_kept =
            |key: &str| keys != ["*"] && !keys.contains(&key) && !(key == "digest" && keys.contains(&"source"));
        plugin.retain(|key, _| is_kept(key));
    }
    plugins.retain(|_, plugin| *plugin != json!({}));
    written
}

#[test]
fn no_edit_loses_a_comment_or_changes_another_setting() {
    let (home, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let folder = folder.path().to_str().unwrap();
    let file = ConfigFile::of(&Home::new(&home).unwrap());
    let mut rng = StdRng::seed_from_u64(23);
    let mut saved = 0;
    for _ in 0..150 {
        std::fs::write(file.home.config_file(), random_file(&mut rng, folder)).unwrap();
        for _ in 0..4 {
            let name: PluginName = NAMES.choose(&mut rng).unwrap().parse().unwrap();
            let before = file.text().unwrap();
            let (keys, outcome) = random_edit(&mut rng, &file, &name, folder);
            let after = file.text().unwrap();
            let both = format!("{name} {keys:?} {outcome:?}\n{before}\n-----\n{after}");
            assert!(
                matches!(outcome, Ok(()) | Err(Error::NotFound(_) | Error::NoSuchGrant(_))),
                "{both}"
            );
            saved += usize::from(before != after);
            let notes = |text| {
                let mut notes: Vec<_> = comments(text).filter(|comment| comment.starts_with("# note")).collect();
                notes.sort_unstable();
                notes
            };
            assert_eq!(notes(&before), notes(&after), "{both}");
            assert_eq!(others(&before, &name, keys), others(&after, &name, keys), "{both}");
        }
    }
    assert!(saved > 350, "{saved}");
}
