//! An invented session, in the shape of a real transcript.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{NAME, store};
use crate::{Environment, Location, Result, files, jsonl};

pub const STEPS: usize = 5;
/// The prompt that is worth pinning.
pub const RULE: &str = "Never change the signature of cart_total: the mobile app calls it.";
const ID: &str = "de300000-5e55-4000-8000-000000000001";
const NOUNS: [&str; 9] = ["basket", "coupon", "invoice", "order", "price", "refund", "shipping", "stock", "voucher"];
const VERBS: [&str; 7] = ["apply", "check", "load", "merge", "round", "split", "validate"];

/// Writes the first `steps` turns, with the working folder's source files.
pub fn write(environment: &Environment, steps: usize) -> Result<Location> {
    let start = Timestamp::now() - SignedDuration::from_mins(40);
    let mut demo = Demo { environment, bytes: Vec::new(), records: 0, tokens: 14_000, start };
    jsonl::push_record(
        &mut demo.bytes,
        &json!({"type": "custom-title", "customTitle": "Demo: discount codes (invented)", "sessionId": ID}),
    );
    let turns: [fn(&mut Demo<'_>) -> Result<()>; STEPS] = [explore, state_rule, implement, test, finish];
    turns.iter().take(steps).try_for_each(|turn| turn(&mut demo))?;
    let path = store::projects(environment).join(store::encode(&environment.cwd)).join(format!("{ID}.jsonl"));
    files::replace(&path, &demo.bytes)?;
    Location::of_file(NAME, ID.to_owned(), path)
}

fn explore(demo: &mut Demo<'_>) -> Result<()> {
    demo.prompt("Add discount codes to the checkout. A code gives a percentage off, and can expire.");
    demo.answer("I'll start with how the cart and the checkout compute a total.");
    for (file, functions) in [("shop/cart.py", 90), ("shop/checkout.py", 120), ("shop/models.py", 70)] {
        demo.read(file, functions)?;
    }
    demo.answer("The total is computed once, in cart_total, and checkout.py adds tax afterwards. A discount belongs between the two.");
    Ok(())
}

fn state_rule(demo: &mut Demo<'_>) -> Result<()> {
    demo.prompt(RULE);
    demo.read("shop/api.py", 80)?;
    demo.answer("Understood. I'll add a separate apply_discount step, and leave cart_total as it is.");
    Ok(())
}

fn implement(demo: &mut Demo<'_>) -> Result<()> {
    demo.prompt("Go ahead. Let's use integer cents throughout.");
    demo.todos(0);
    demo.edit("shop/models.py", "class DiscountCode:\n    code: str\n    percent_off: int\n    expires_at: datetime");
    demo.read("shop/pricing.py", 110)?;
    demo.edit("shop/checkout.py", "def apply_discount(total_cents, discount_code):\n    return total_cents * (100 - discount_code.percent_off) // 100");
    demo.todos(2);
    demo.answer("DiscountCode is in models.py, and the checkout now calls apply_discount before it adds tax.");
    Ok(())
}

fn test(demo: &mut Demo<'_>) -> Result<()> {
    demo.prompt("Run the tests.");
    demo.pytest(
        "pytest -v",
        700,
        Some("FAILED tests/test_checkout.py::test_expired_code - AssertionError: expected 1000, got 900"),
    );
    demo.read("tests/test_checkout.py", 100)?;
    demo.edit("shop/checkout.py", "    if discount_code.expires_at < now():\n        return total_cents");
    demo.pytest("pytest -v", 700, None);
    demo.answer("One test failed, because an expired code still gave its discount. That is fixed, and all 700 pass.");
    Ok(())
}

fn finish(demo: &mut Demo<'_>) -> Result<()> {
    demo.prompt("Show the discount on the invoice too.");
    demo.read("shop/invoice.py", 130)?;
    demo.edit("shop/invoice.py", "    lines.append(InvoiceLine(\"Discount\", -discount_cents))");
    demo.pytest("pytest -v tests/test_invoice.py", 6, None);
    demo.answer("The invoice has a Discount line now. The admin page for creating codes is still to do.");
    Ok(())
}

struct Demo<'a> {
    environment: &'a Environment,
    bytes: Vec<u8>,
    records: i64,
    tokens: usize,
    start: Timestamp,
}

impl Demo<'_> {
    fn record(&mut self, role: &str, mut message: Value) {
        let uuid = |number: i64| (number > 0).then(|| format!("de300000-0000-4000-8000-{number:012}"));
        let size = message["content"].to_string().len() / 3 + 20;
        message["role"] = json!(role);
        if role == "assistant" {
            message["id"] = json!(format!("msg_demo{}", self.records));
            message["model"] = json!("claude-opus-4-6");
            message["usage"] =
                json!({"input_tokens": 3, "cache_read_input_tokens": self.tokens, "output_tokens": size});
        }
        (self.tokens, self.records) = (self.tokens + size, self.records + 1);
        let record = json!({
            "parentUuid": uuid(self.records - 1), "uuid": uuid(self.records), "type": role, "message": message, "sessionId": ID,
            "cwd": self.environment.cwd.to_string_lossy(), "timestamp": self.start + SignedDuration::from_secs(self.records * 40),
        });
        jsonl::push_record(&mut self.bytes, &record);
    }

    fn prompt(&mut self, text: &str) {
        self.record("user", json!({"content": text}));
    }

    fn answer(&mut self, text: &str) {
        self.record("assistant", json!({"content": [{"type": "text", "text": text}]}));
    }

    fn call(&mut self, name: &str, input: &Value, result: &str, is_error: bool) {
        let id = format!("toolu_demo{}", self.records);
        self.record("assistant", json!({"content": [{"type": "tool_use", "id": id, "name": name, "input": input}]}));
        self.record(
            "user",
            json!({"content": [{"type": "tool_result", "tool_use_id": id, "content": result, "is_error": is_error}]}),
        );
    }

    fn read(&mut self, file: &str, functions: usize) -> Result<()> {
        let (path, mut source) = (self.environment.cwd.join(file), String::new());
        for number in (0..functions).map(|number| number + file.len() * 5) {
            let (verb, noun, other) =
                (VERBS[number % VERBS.len()], NOUNS[number % NOUNS.len()], NOUNS[number / 7 % NOUNS.len()]);
            let _ = write!(
                source,
                "def {verb}_{noun}({noun}, {other}_rules):\n    \"\"\"Return the {noun} in cents, after the {other} rules.\"\"\"\n    \
                 amount = sum(line.price_cents for line in {noun}.lines)\n    for rule in {other}_rules:\n        \
                 amount = rule.{verb}(amount, limit={number})\n    return amount\n\n\n"
            );
        }
        files::replace(&path, source.as_bytes())?;
        let numbered: Vec<String> = source.lines().zip(1..).map(|(line, number)| format!("{number}\t{line}")).collect();
        self.call("Read", &json!({"file_path": path.to_string_lossy()}), &numbered.join("\n"), false);
        Ok(())
    }

    fn edit(&mut self, file: &str, new: &str) {
        let input = json!({"file_path": self.environment.cwd.join(file).to_string_lossy(), "old_string": "    return amount", "new_string": new});
        self.call("Edit", &input, "The file has been updated successfully.", false);
    }

    fn pytest(&mut self, command: &str, tests: usize, failure: Option<&str>) {
        let line = |number: usize| {
            format!(
                "tests/test_{0}.py::test_{1}_{0}[{number}] PASSED\n",
                NOUNS[number / 80],
                VERBS[number % VERBS.len()]
            )
        };
        let passed: String = (0..tests).map(line).collect();
        let output = match failure {
            Some(failure) => format!("Exit code 1\n{passed}{failure}\n1 failed, {} passed", tests - 1),
            None => format!("{passed}{tests} passed"),
        };
        self.call("Bash", &json!({"command": command}), &output, failure.is_some());
    }

    fn todos(&mut self, done: usize) {
        let tasks = ["Add the DiscountCode model", "Apply a code at checkout", "Add an admin page for creating codes"];
        let task =
            |(number, text)| json!({"content": text, "status": if number < done { "completed" } else { "pending" }});
        self.call(
            "TodoWrite",
            &json!({"todos": tasks.iter().enumerate().map(task).collect::<Vec<_>>()}),
            "Todos have been modified successfully.",
            false,
        );
    }
}
