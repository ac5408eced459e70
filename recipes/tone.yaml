description: Judges how a voice sounds and not what it says, from the states of Whisper's frozen encoder.
text: null
audio: {encoder: {backbone: openai/whisper-base}, top: mean}
fusion: {kind: late, dropout: 0.3}
train: {epochs: 40, patience: 10}
