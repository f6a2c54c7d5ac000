//! Headless Chromium and Firefox, driven through WebDriver.

use regex::Regex;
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
    /// Opens Chromium. The project ends its processes when it is dropped.
    pub fn open(project: &Project) -> Self {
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
        Self::start(project, "chromedriver", options)
    }

    pub fn open_firefox(project: &Project) -> Self {
        let options = json!({ "moz:firefoxOptions": {
            "binary": which::which("firefox-esr").unwrap(),
            "args": ["-headless"],
            "prefs": { "network.proxy.type": 0 },
        } });
        Self::start(project, "geckodriver", options)
    }

    fn start(project: &Project, driver: &str, options: Value) -> Self {
        let mut command = project.command(which::which(driver).unwrap());
        // Debian starts its browsers from scripts that need the usual tools.
        command.arg("--port=0").env("PATH", "/usr/bin:/bin");
        if driver == "geckodriver" {
            command.arg("--websocket-port=0");
        }
        let driver = Running::start(&mut command);
        let announcement =
            Regex::new(r"(?:successfully on port |Listening on 127.0.0.1:)(\d+)\D").unwrap();
        let port = || Some(announcement.captures(&driver.stdout())?[1].to_owned());
        wait_until("the driver to listen", || port().is_some());
        let mut browser = Self {
            session: format!("http://127.0.0.1:{}/session", port().unwrap()),
            _driver: driver,
        };
        let opened = browser.send("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session += &format!("/{}", opened["sessionId"].as_str().unwrap());
        browser
    }

    fn try_to_send(&self, command: &str, body: Value) -> Result<Value, String> {
        let request = client().post(format!("{}{command}", self.session));
        let mut response = request.send_json(body).unwrap();
        let body = response.body_mut().with_config().limit(u64::MAX);
        let mut reply: Value = body.read_json().unwrap();
        if response.status().is_success() {
            Ok(reply["value"].take())
        } else {
            Err(format!("{command}: {}", reply["value"]["message"]))
        }
    }

    #[track_caller]
    fn send(&self, command: &str, body: Value) -> Value {
        self.try_to_send(command, body).unwrap()
    }

    pub fn goes_back(&self) -> &Self {
        self.send("/back", json!({}));
        self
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

    /// The text of each element that a CSS selector finds, without the space around it.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let elements = format!("[...document.querySelectorAll({})]", json!(selector));
        let texts = self.evaluate(&format!("{elements}.map((it) => it.textContent.trim())"));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until the elements that a CSS selector finds have exactly these texts.
    #[track_caller]
    pub fn has(&self, selector: &str, expected: &[&str]) -> &Self {
        wait_for(|| {
            let texts = self.texts(selector);
            (texts != expected).then(|| format!("{expected:?} at {selector}, and not {texts:?}"))
        });
        self
    }

    /// Tries until the element is there, since the page may draw it again at any moment.
    #[track_caller]
    fn click_first(&self, using: &str, path: &str) -> &Self {
        let click = || {
            let element = self.try_to_send("/element", json!({ "using": using, "value": path }))?;
            let id = element.as_object().unwrap().values().next().unwrap();
            self.try_to_send(
                &format!("/element/{}/click", id.as_str().unwrap()),
                json!({}),
            )
        };
        wait_for(|| click().err());
        self
    }

    /// Clicks the link, the button or the fold whose whole text is `words`.
    #[track_caller]
    pub fn clicks(&self, words: &str) -> &Self {
        let kinds = "self::a or self::button or self::summary";
        let path = format!("//*[{kinds}][normalize-space(.)='{words}' or .//strong='{words}']");
        self.click_first("xpath", &path)
    }

    #[track_caller]
    pub fn clicks_on(&self, selector: &str) -> &Self {
        self.click_first("css selector", selector)
    }

    #[track_caller]
    pub fn chooses(&self, label: &str, option: &str) -> &Self {
        self.click_first(
            "xpath",
            &format!("{}/option[.='{option}']", field_path(label)),
        )
    }

    /// Types `text` in place of what the field with this label holds.
    #[track_caller]
    pub fn fills(&self, label: &str, text: &str) -> &Self {
        self.click_first("xpath", &field_path(label));
        self.evaluate("document.activeElement.select()");
        self.types(text)
    }

    /// Inserts a text that would take too long to type. Only Chromium can.
    #[track_caller]
    pub fn pastes(&self, label: &str, text: &str) -> &Self {
        self.click_first("xpath", &field_path(label));
        self.tell_chromium("Input.insertText", json!({ "text": text }));
        self
    }

    pub fn value_of(&self, label: &str) -> Value {
        let path = json!(field_path(label));
        self.evaluate(&format!(
            "document.evaluate({path}, document).iterateNext().value"
        ))
    }

    fn tell_chromium(&self, command: &str, parameters: Value) -> Value {
        self.send(
            "/goog/cdp/execute",
            json!({ "cmd": command, "params": parameters }),
        )
    }

    /// Acts as a screen of this width, whose system has the `light` or the `dark` theme.
    pub fn imitates(&self, width: u32, theme: &str) {
        let screen =
            json!({ "width": width, "height": 2000, "deviceScaleFactor": 1, "mobile": false });
        self.tell_chromium("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{ "name": "prefers-color-scheme", "value": theme }]);
        self.tell_chromium(
            "Emulation.setEmulatedMedia",
            json!({ "features": features }),
        );
    }

    /// The screen as a PNG file.
    pub fn screenshot(&self) -> Vec<u8> {
        let picture = self.tell_chromium("Page.captureScreenshot", json!({}));
        let encoded = picture["data"].as_str().unwrap();
        data_encoding::BASE64.decode(encoded.as_bytes()).unwrap()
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

/// The XPath of the field that has this label.
fn field_path(label: &str) -> String {
    format!("//label[span[1]='{label}']/*[last()]")
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).call();
    }
}
