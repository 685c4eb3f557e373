// A text field in Ink, which takes all that one read brings for one key.
import { createElement, useState } from "react";
import { render, useApp } from "ink";
import TextInput from "ink-text-input";

function Field() {
  const [value, onChange] = useState("");
  const { exit } = useApp();
  const onSubmit = (text) => {
    console.log(`submitted ${text}`);
    exit();
  };
  return createElement(TextInput, { value, onChange, onSubmit, placeholder: "name" });
}

render(createElement(Field));
