greeting: hello
password: unset
