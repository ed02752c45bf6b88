use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::{Image, Kind, Outcome, Task, TaskStatus};

/// Key material, made here so that no literal looks real.
fn noise(length: usize) -> String {
    let alphabets = ["QWRTZPKLMNB", "7294058", "hjdfgcvsmbw"];
    (0..length).map(|place| alphabets[place % 3].chars().cycle().nth(place / 3).unwrap()).collect()
}

fn found(text: &str) -> Vec<(&'static str, String)> {
    in_text(text).into_iter().map(|secret| (secret.rule, secret.value)).collect()
}

fn forbidding(values: &[&str]) -> Redactor {
    Redactor::new(values.iter().map(|value| (value.to_string(), "token".to_owned())))
}

fn escaped(text: &str) -> String {
    json!(text).to_string()
}

#[test]
fn each_token_is_caught_and_its_near_misses_are_not() {
    let jwt_head = format!("eyJ{0}.eyJ{0}.", noise(20));
    let cases = [
        ("GitHub token", "ghp_", noise(36)),
        ("GitHub token", "github_pat_", noise(82)),
        ("GitLab token", "glpat-", noise(20)),
        ("AWS access key id", "AKIA", noise(16).to_uppercase()),
        ("Anthropic key", "sk-ant-", noise(95)),
        ("OpenAI key", "sk-proj-", noise(100)),
        ("OpenRouter key", "sk-or-", noise(64)),
        ("API key", "sk-", noise(48)),
        ("API key", "sk-", "demo-SECRET-1234".to_owned()),
        ("API key", "sk-", "test-FAKE0000CANARY0000SECRET0000".to_owned()),
        ("Google API key", "AIza", noise(35)),
        ("Google client secret", "GOCSPX-", noise(28)),
        ("Google access token", "ya29.", noise(80)),
        ("Slack token", "xoxb-", noise(50)),
        ("Slack webhook", "hooks.slack.com/services/", noise(44)),
        ("Stripe key", "sk_live_", noise(24)),
        ("webhook secret", "whsec_", noise(32)),
        ("npm token", "npm_", noise(36)),
        ("PyPI token", "pypi-AgE", noise(80)),
        ("Hugging Face token", "hf_", noise(34)),
        ("Groq key", "gsk_", noise(52)),
        ("xAI key", "xai-", noise(80)),
        ("SendGrid key", "SG.", format!("{}.{}", noise(22), noise(43))),
        ("DigitalOcean token", "dop_v1_", noise(64)),
        ("Docker token", "dckr_pat_", noise(27)),
        ("Shopify token", "shpat_", noise(32)),
        ("Vault token", "hvs.", noise(90)),
        ("age key", "AGE-SECRET-KEY-1", noise(58)),
        ("JSON Web Token", &jwt_head, noise(43)),
    ];
    for (rule, prefix, body) in cases {
        let token = format!("{prefix}{body}");
        for before in ["", "use ", "a\\n", "é", "\x1b[32m", "q%3D", "MY_TOKEN=", "Authorization: Bearer "] {
            assert_eq!(found(&format!("{before}{token}. Next")), [(rule, token.clone())], "{before}{token}");
        }
        for miss in
            [format!("{prefix}{}", &body[..5]), format!("{prefix}{}", "x".repeat(body.len())), format!("9{token}")]
        {
            assert_eq!(found(&miss), [], "{miss}");
        }
    }
}

#[test]
fn a_named_value_is_caught_behind_any_margin() {
    let value = "FILESECRET-7731";
    for line in ["db_password=%", "export API_KEY=\"%\"", "clientSecret: '%',", "\"auth_token\": \"%\"", "password: %"]
    {
        for margin in ["", "\u{feff}", "    12→", "12\t", "conf/.env:3:", "+", "A=1\r\n"] {
            let text = format!("{margin}{}\r\nPORT=80", line.replace('%', value));
            for text in [escaped(&escaped(&text)), escaped(&text), text] {
                assert_eq!(in_text(&text).iter().map(|secret| &secret.value).collect::<Vec<_>>(), [value], "{text}");
            }
        }
    }
}

#[test]
fn context_gives_a_value_away() {
    for (text, expected) in [
        ("aws_secret_access_key = %", "aws_secret_access_key = [redacted AWS secret key]"),
        ("SECRET_KEY_BASE=% # rails", "SECRET_KEY_BASE=[redacted API key] # rails"),
        ("MAPS_KEY=%", "MAPS_KEY=[redacted API key]"),
        ("GET /a?access_token=%&page=2", "GET /a?access_token=[redacted token]&page=2"),
        ("-d 'client_secret=%&scope=all'", "-d 'client_secret=[redacted secret]&scope=all'"),
        ("Server=a;Password=%;Port=1", "Server=a;Password=[redacted password];Port=1"),
        ("-H 'Authorization: Bearer %'", "-H 'Authorization: Bearer [redacted bearer token]'"),
        ("Authorization: Basic %", "Authorization: Basic [redacted basic credentials]"),
        ("redis://:%@cache:6379", "redis://:[redacted URL password]@cache:6379"),
        ("https://%@host/a.git", "https://[redacted URL password]@host/a.git"),
        ("DB_PASS=p@s$w(rd&x=1", "DB_PASS=[redacted password]"),
        ("DB_PASSWORD=correct.horse.battery", "DB_PASSWORD=[redacted password]"),
        ("DB_PASSWORD='correct horse battery staple'", "DB_PASSWORD='[redacted password]'"),
    ] {
        assert_eq!(redacted(&text.replace('%', &noise(40))), expected);
        assert_eq!(found(expected), []);
    }
}

#[test]
fn a_weak_password_leaves_the_same_word_alone_elsewhere() {
    assert_eq!(redacted("DB_PASSWORD=\"orange\"\nan orange"), "[redacted password]\nan orange");
    assert_eq!(redacted("amqp://app:orange@mq orange"), "amqp://[redacted URL password]mq orange");
}

#[test]
fn ordinary_text_holds_no_secret() {
    let lines = r#"postgres://postgres:postgres@host mysql://app:password@db https://u:${PASS}@h ssh://git@host:22/a
        https://host:8080/a@b https://host?to=a:bcd@example.org
        commit 3f786850e387550fdab836ed7e6dc881de23001b id 123e4567-e89b-12d3-a456-426614174000
        task-runner-2024-Q3-plan sk-fading-circle-12 npm_config_registry hf_hub_download ASIAPACIFIC
        API_KEY=your-api-key TOKEN=$GITHUB_TOKEN SECRET=${SECRET:-none1234} PASSWORD=<password> PASSWORD=changeme
        API_KEY= OTHER=abcd12345 PWD=/home/a1/project MAX_TOKENS=100000000 SECRET=os.getenv("A") PASSWORD=config.password
        TOKEN=${{ secrets.TOKEN }} SSH_PRIVATE_KEY=~/.ssh/id_ed25519 api_key: "OPENAI_API_KEY2"
        password = password2; token: Uint32Array, secret: &StripeLanes, eq_token: Token![=], token == other1234
        private_key = ed25519.Ed25519PrivateKey.generate() token = token1.clone() BAD_TOKEN = 0x8004400a
        "key": "a1b2c3d4e5f6a7b8", "next_page_token": "a1b2c3d4e5f6a7b8", "password": "Enter your password"
        Authorization: Bearer $TOKEN, Bearer authentication, Authorization: Basic auth, Basic configuration123
        if pem.starts_with("-----BEGIN PRIVATE KEY-----") { parseKeyFromPemString(pem, "-----END PRIVATE KEY-----") }"#;
    for line in lines.lines() {
        assert_eq!(found(line), [], "{line}");
    }
    assert_eq!(found(&format!("{0}/AKIA{1}+{0}", noise(200), noise(16).to_uppercase())), []);
}

#[test]
fn a_private_key_goes_whole_however_it_is_shown() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let lines = [&*begin, "Proc-Type: 4,ENCRYPTED", "", &noise(64), &noise(64), "ab3=", &end];
    for margin in ["", "    7→", "7\t", "+", "deploy/keys/id_rsa:7:"] {
        let shown = |lines: &[&str]| format!("see\n{margin}{}\nand then", lines.join(&format!("\r\n{margin}")));
        let expected = format!("see\n{margin}[redacted private key]\nand then");
        for part in [&lines[..], &lines[..5], &lines[4..]] {
            let text = shown(part);
            assert!(!redacted(&text).contains(&noise(12)), "{text}");
            if margin != "+" || part[0] == begin {
                assert_eq!(redacted(&text), expected);
                assert_eq!(redacted(&escaped(&text)), escaped(&expected));
            }
        }
    }
    assert_eq!(redacted(&format!("{begin}\n{}\n{}…", noise(64), noise(9))), "[redacted private key]…");
    assert_eq!(found(&format!("{begin}\n...\n{end}")), []);
    assert_eq!(found(&lines.join("\n").replace("PRIVATE", "PUBLIC")), []);
}

#[test]
fn an_item_is_read_and_redacted_in_every_field() {
    let [result, input, field, task, record, opaque] = [30, 31, 32, 33, 34, 35].map(noise);
    let key = |body: &str| format!("ghp_{body}Z");
    let mut item =
        Item::tool("1", "run", json!({ "line": format!("a\n{}", key(&input)), "password": field }).to_string());
    item.set_result(key(&result), Outcome::Succeeded);
    item.effects.push(Effect::Todos(vec![Task { key: None, text: key(&task), status: TaskStatus::Pending }]));
    item.images.push(Image { media_type: "image/png".to_owned(), data: key(&opaque).into(), size: None });
    item.native.record = Some(json!({ "text": key(&record), "signature": key(&opaque) }).to_string().into());
    let values: Vec<_> = in_item(&item).into_iter().map(|secret| secret.value).collect();
    assert_eq!(values, [key(&result), key(&input), field, key(&record), key(&task)]);

    item.images.clear();
    let redactor = Redactor::new(values.into_iter().map(|value| (value, "a \"key\"".to_owned())));
    assert!(redactor.item(&mut item));
    assert_eq!(redactor.leaks(&serde_json::to_vec(&item).unwrap()), None);
    assert_eq!(item.call.as_ref().unwrap().parsed_input().unwrap()["line"], "a\n[redacted a \"key\"]");
    assert_eq!(item.native.record, None);
    assert!(!redactor.item(&mut item));
}

#[test]
fn a_value_outside_the_strings_of_an_item_goes_too() {
    let redactor = forbidding(&["73914826"]);
    let mut call = Item::tool("1", "run", r#"{"pin":73914826}"#);
    assert!(redactor.item(&mut call));
    assert_eq!(call.call.unwrap().parsed_input(), Some(json!({ "redacted": r#"{"pin":[redacted token]}"# })));

    let mut answer = Item::new(Kind::Answer, &["a"], "Done.");
    answer.native.record = Some(r#"{"cited":"73914826"}"#.into());
    assert!(redactor.item(&mut answer));
    assert_eq!(answer.native.record, None);
}

#[test]
fn a_leak_is_seen_raw_or_escaped_at_any_length() {
    for value in ["a \"b\"\n\\é".to_owned(), "a \"long\" line\n".repeat(8_000)] {
        let redactor = forbidding(&[&value]);
        for text in [escaped(&escaped(&value)), escaped(&value), value.clone()] {
            assert_eq!(redactor.leaks(text.as_bytes()), Some("token"));
            assert_eq!(redactor.text(&text).trim_matches(['"', '\\']), "[redacted token]");
        }
        assert_eq!(redactor.leaks(&value.as_bytes()[1..]), None);
    }
}

#[test]
fn overlaps_leave_no_part_and_markers_stay() {
    assert_eq!(forbidding(&["abcd", "cdef"]).text("<abcdef>"), "<[redacted token]>");
    assert_eq!(forbidding(&["token"]).text("[redacted token] token"), "[redacted token] [redacted token]");
    assert!(forbidding(&["", " \n"]).is_empty());
}

#[test]
fn nothing_that_is_shown_holds_the_value() {
    let secret = Secret { rule: "GitHub token", value: format!("ghp_{}", noise(36)) };
    assert_eq!(secret.masked(), "ghp_********");
    assert_eq!(format!("{secret:?}"), format!("Secret(GitHub token, {})", secret.fingerprint()));
    assert_eq!(Secret { rule: "password", value: "hunter22".to_owned() }.masked(), "********");
    // Users store fingerprints, so they must not change.
    assert_eq!(Secret { rule: "password", value: String::new() }.fingerprint(), "2d068");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn redacting_any_text_leaves_no_value_and_is_final(parts in prop::collection::vec(prop::sample::select(vec![
        "password", "API_KEY", "=", ": ", "\"", "'", "\\", "\\n", "\n", " ", "é", "😀", "://", "@", ":", "&", "sk-", "Bearer ",
        "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----", "Q7hW2jR9dT4fZ0gP5cK8", "orange",
    ]), 0..60)) {
        let text = parts.concat();
        let redactor = Redactor::new(in_text(&text).iter().map(Secret::labelled));
        let once = redactor.text(&text);
        prop_assert_eq!(redactor.leaks(once.as_bytes()), None);
        prop_assert_eq!(&redactor.text(&once), &once);
        prop_assert_eq!(redacted(&once), once);
    }
}
