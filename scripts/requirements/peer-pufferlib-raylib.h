/* Stands in for raylib, which PufferLib's CartPole calls only to draw. */
typedef struct {
  unsigned char r, g, b, a;
} Color;

#define IsKeyDown(key) 0
#define IsKeyPressed(key) 0
#define InitWindow(...)
#define CloseWindow()
#define SetTargetFPS(...)
#define ToggleFullscreen()
#define BeginDrawing()
#define EndDrawing()
#define ClearBackground(...)
#define DrawLine(...)
#define DrawLineEx(...)
#define DrawRectangle(...)
#define DrawText(...)
