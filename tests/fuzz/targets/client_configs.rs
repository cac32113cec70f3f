//! Any text as a client's config, in JSON and in TOML: `import` plans for it or says why not, and changes nothing.
#![no_main]

use toolyard::{ClientConfig, Host};
use toolyard_fuzz::SITE;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for name in ["client.json", "client.toml"] {
        let path = SITE.home.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        if let Ok(config) = ClientConfig::read(&path) {
            let installer = Host::builder().home(SITE.home.clone()).installer().unwrap();
            installer.plan_import(&config).unwrap();
        }
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
});
