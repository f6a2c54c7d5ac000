//! Headless Chromium, driven through ChromeDriver.

use serde_json::{Value, json};

use crate::support::*;

/// An HTTP client that uses no proxy, and returns a response whatever its status.
pub fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into()
}

pub struct Browser {
    _driver: Running,
    session: String,
}

impl Browser {
    /// The project ends its processes when it is dropped.
    pub fn open(project: &Project) -> Self {
        let mut command = project.command(which::which("chromedriver").unwrap());
        // Debian starts Chromium from a script that needs the usual tools.
        let driver = Running::start(command.arg("--port=0").env("PATH", "/usr/bin:/bin"));
        let port = || {
            let output = driver.stdout();
            let (_, rest) = output.split_once("successfully on port ")?;
            let (port, _) = rest.split_once('.')?;
            Some(port.to_owned())
        };
        wait_until("ChromeDriver to listen", || port().is_some());
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--window-size=1400,900",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
        ];
        if rustix::process::geteuid().is_root() {
            args.push("--no-sandbox");
        }
        let options = json!({
            "goog:chromeOptions": { "args": args },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let mut browser = Self {
            session: format!("http://127.0.0.1:{}/session", port().unwrap()),
            _driver: driver,
        };
        let opened = browser.send("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn send(&self, command: &str, body: Value) -> Value {
        let mut response = client()
            .post(format!("{}{command}", self.session))
            .send_json(body)
            .unwrap();
        let mut reply: Value = response.body_mut().read_json().unwrap();
        assert!(response.status().is_success(), "{command}: {reply}");
        reply["value"].take()
    }

    pub fn visit(&self, address: &str) -> &Self {
        self.send("/url", json!({ "url": address }));
        self
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.send(
            "/execute/sync",
            json!({ "script": format!("return {expression}"), "args": [] }),
        )
    }

    /// Waits until the page's text contains `words`.
    #[track_caller]
    pub fn sees(&self, words: &str) -> &Self {
        wait_for(|| {
            let text = self.evaluate("document.body.innerText");
            let text = text.as_str().unwrap();
            (!text.contains(words)).then(|| format!("{words:?} in:\n{text}"))
        });
        self
    }

    /// Clicks the link or the button whose whole text is `words`.
    #[track_caller]
    pub fn clicks(&self, words: &str) -> &Self {
        let path = format!(
            "//*[self::a or self::button][normalize-space(.)='{words}' or strong='{words}']"
        );
        let find = || self.send("/elements", json!({ "using": "xpath", "value": path }))[0].clone();
        wait_until(&format!("something to click that says {words:?}"), || {
            find().is_object()
        });
        let element = find();
        let id = element.as_object().unwrap().values().next().unwrap();
        let element = id.as_str().unwrap();
        self.send(&format!("/element/{element}/click"), json!({}));
        self
    }

    /// Presses each key in turn. `\t` and `\n` are the Tab and Enter keys.
    pub fn types(&self, keys: &str) -> &Self {
        let keys = keys.replace('\t', "\u{e004}").replace('\n', "\u{e007}");
        let strokes: Vec<_> = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })))
            .collect();
        self.send(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keyboard", "actions": strokes }] }),
        );
        self
    }

    pub fn confirms(&self) -> &Self {
        self.send("/alert/accept", json!({}));
        self
    }

    /// The console's errors since this was last called, including what the security policy refused.
    pub fn errors(&self) -> Vec<Value> {
        let log = self.send("/se/log", json!({ "type": "browser" }));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["level"] == "SEVERE")
            .map(|entry| entry["message"].clone())
            .collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).call();
    }
}
