# Part of ./dev: puts a megabyte of Shakespeare's plays (public domain, as gathered by Andrej Karpathy) into $cache/data.

shakespeare_url=https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt
shakespeare_sha256=86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed

get_shakespeare() { get_data_file shakespeare.txt "$shakespeare_url" "$shakespeare_sha256"; }
