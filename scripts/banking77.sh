# Part of ./dev: puts Banking77 (13,083 questions with 77 intents; PolyAI, Casanueva et al., 2020; CC BY 4.0) into
# $cache/data.

banking77_url=https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data

get_banking77() {
  get_data_file banking77/train.csv "$banking77_url/train.csv" \
    b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b
  get_data_file banking77/test.csv "$banking77_url/test.csv" \
    d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d
}

# The same as conversations: each question is a prompt, and its intent the completion.
get_banking77_chat() {
  get_banking77
  local part
  for part in train test; do
    sed '1c prompt,completion' "$cache/data/banking77/$part.csv" >"$cache/data/banking77/chat-$part.csv"
  done
}
